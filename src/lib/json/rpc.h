#pragma once

#include <expected>
#include <string>
#include "lib/json/json.h"

// JSON-RPC 2.0, as MCP uses it.
namespace carrel {

inline constexpr int kParseError = -32700;
inline constexpr int kInvalidRequest = -32600;
inline constexpr int kMethodNotFound = -32601;
inline constexpr int kInvalidParams = -32602;
inline constexpr int kInternalError = -32603;
inline constexpr int kUnsupportedVersion = -32022;

// The "error" member of a response.
struct RpcError {
  int code = kInternalError;
  std::string message;
  json::value data;
};
template <class T = json::object>
using RpcResult = std::expected<T, RpcError>;

std::unexpected<RpcError> rpc_fail(int code, std::string message);

// A parsed request or notification.
struct Request {
  json::value id;  // null for a notification
  std::string method;
  json::object params;
};

bool is_request_id(const json::value& id);
// Null if the message has no usable id.
json::value id_of(const json::value& message);
bool is_response(const json::value& message);
RpcResult<Request> parse_request(json::value message);

json::value result_response(const json::value& id, json::object result);
json::value error_response(const json::value& id, const RpcError& error);
json::value notification(std::string_view method, json::object params);

}  // namespace carrel
