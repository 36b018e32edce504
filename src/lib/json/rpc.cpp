#include "lib/json/rpc.h"

#include "lib/base/text.h"

namespace carrel {

std::unexpected<RpcError> rpc_fail(int code, std::string message) {
  return std::unexpected(RpcError{.code = code, .message = std::move(message)});
}

bool is_request_id(const json::value& id) {
  return id.is_string() || id.is_int64() || id.is_uint64();
}

json::value id_of(const json::value& message) {
  const json::value* id = message.is_object() ? message.get_object().if_contains("id") : nullptr;
  return id != nullptr && is_request_id(*id) ? *id : json::value();
}

bool is_response(const json::value& message) {
  const json::object* object = message.if_object();
  return object != nullptr && !object->contains("method") &&
         (object->contains("result") || object->contains("error"));
}

RpcResult<Request> parse_request(json::value message) {
  json::object* object = message.if_object();
  const json::string* version = string_at(object, "jsonrpc");
  const json::string* method = string_at(object, "method");
  if (version == nullptr || *version != "2.0" || method == nullptr) {
    return rpc_fail(kInvalidRequest,
                    R"(a request is an object with "jsonrpc":"2.0" and a "method")");
  }
  Request request;
  request.id = id_of(message);
  request.method = *method;
  if (request.id.is_null() && object->contains("id")) {
    return rpc_fail(kInvalidRequest, R"("id" must be a string or an integer)");
  }
  if (json::value* params = object->if_contains("params");
      params != nullptr && !params->is_null()) {
    if (!params->is_object()) return rpc_fail(kInvalidParams, R"("params" must be an object)");
    request.params = std::move(params->get_object());
  }
  return request;
}

json::value result_response(const json::value& id, json::object result) {
  return json::object{{"jsonrpc", "2.0"}, {"id", id}, {"result", std::move(result)}};
}

json::value error_response(const json::value& id, const RpcError& error) {
  json::object body{{"code", error.code}, {"message", to_utf8(error.message)}};
  if (!error.data.is_null()) body["data"] = error.data;
  return json::object{{"jsonrpc", "2.0"}, {"id", id}, {"error", std::move(body)}};
}

json::value notification(std::string_view method, json::object params) {
  return json::object{{"jsonrpc", "2.0"}, {"method", method}, {"params", std::move(params)}};
}

}  // namespace carrel
