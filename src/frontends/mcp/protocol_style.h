#pragma once

#include "lib/json/mcp.h"
#include "lib/json/rpc.h"

// MCP has two protocol styles. Up to 2025-11-25 a client starts with `initialize`; from 2026-07-28
// there is no handshake, and every request names its version. One connection may use both.
namespace carrel::frontends::mcp {

enum class ProtocolStyle : uint8_t { handshake, stateless };

using namespace mcp_words;

// Returns the protocol version in a request's _meta, or an empty string if there is none.
std::string stated_version(const json::object* params);
const json::object* stated_capabilities(const json::object* params);
// Whether a client with these capabilities can show its user a form.
bool offers_forms(const json::object* capabilities);
RpcError unsupported_version(std::string_view version);
// Checks that _meta has the version and capabilities that the stateless style requires.
RpcResult<ProtocolStyle> check_stateless(const json::object* params);

class StyleTracker {
 public:
  RpcResult<ProtocolStyle> classify(const Request& request);
  bool initialized() const { return initialized_; }

 private:
  bool initialized_ = false;
  bool spoke_stateless_ = false;
};

// `has_content` says that there may be resources and prompts.
RpcResult<> initialize_result(const json::object& params, bool has_content);
json::object discover_result(bool has_content);

// Adds what the stateless style wants in every result.
void mark_stateless(json::object& result, std::string_view method);

}  // namespace carrel::frontends::mcp
