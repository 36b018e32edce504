#include "frontends/mcp/protocol_style.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"
#include "lib/base/version.h"

namespace carrel::frontends::mcp {
namespace {

json::object server_info() { return {{"name", "carrel"}, {"version", kVersion}}; }

json::object capabilities(bool has_content) {
  json::object offered;
  offered["tools"].emplace_object()["listChanged"] = true;
  if (has_content) offered["resources"] = offered["prompts"] = json::object();
  return offered;
}

json::array stateless_versions() {
  json::array versions;
  versions.emplace_back(kStatelessVersion);
  return versions;
}

}  // namespace

RpcResult<ProtocolStyle> StyleTracker::classify(const Request& request) {
  if (request.method == "initialize") {
    initialized_ = true;
    return ProtocolStyle::handshake;
  }
  const json::object* meta = object_at(&request.params, "_meta");
  const bool stateless = request.method == "server/discover" ||
                         (meta != nullptr && meta->contains(kVersionKey)) ||
                         (spoke_stateless_ && !initialized_);
  if (!stateless) return ProtocolStyle::handshake;
  CARREL_CHECK(check_stateless(&request.params));
  spoke_stateless_ = true;
  return ProtocolStyle::stateless;
}

std::string stated_version(const json::object* params) {
  return text_at(object_at(params, "_meta"), kVersionKey);
}

const json::object* stated_capabilities(const json::object* params) {
  return object_at(object_at(params, "_meta"), kCapabilitiesKey);
}

bool offers_forms(const json::object* capabilities) {
  const json::object* modes = object_at(capabilities, "elicitation");
  return modes != nullptr && (modes->contains("form") || !modes->contains("url"));
}

RpcError unsupported_version(std::string_view version) {
  return {kUnsupportedVersion, concat("the protocol version ", quote(version), " is not supported"),
          json::object{{"supported", stateless_versions()}, {"requested", to_utf8(version)}}};
}

RpcResult<ProtocolStyle> check_stateless(const json::object* params) {
  const std::string version = stated_version(params);
  if (!version.empty() && version != kStatelessVersion)
    return std::unexpected(unsupported_version(version));
  if (version.empty() || stated_capabilities(params) == nullptr) {
    return rpc_fail(kInvalidParams,
                    concat("params._meta needs ", kVersionKey, " and ", kCapabilitiesKey));
  }
  return ProtocolStyle::stateless;
}

RpcResult<> initialize_result(const json::object& params, bool has_content) {
  const json::string* asked = string_at(&params, "protocolVersion");
  if (asked == nullptr) return rpc_fail(kInvalidParams, "initialize needs a protocolVersion");
  const auto* known = std::ranges::find(kHandshakeVersions, std::string_view(*asked));
  return json::object{
      {"protocolVersion", known != kHandshakeVersions.end() ? *known : kHandshakeVersions.front()},
      {"capabilities", capabilities(has_content)},
      {"serverInfo", server_info()}};
}

json::object discover_result(bool has_content) {
  return {{"supportedVersions", stateless_versions()}, {"capabilities", capabilities(has_content)}};
}

void mark_stateless(json::object& result, std::string_view method) {
  result.emplace("resultType", "complete");
  if (!result.contains("_meta")) result["_meta"].emplace_object();
  result["_meta"].get_object()[kServerInfoKey] = server_info();
  if (method != "server/discover" && !method.ends_with("/list") && method != "resources/read")
    return;
  // Descriptions follow the environment, which can get a new revision at any time.
  result["ttlMs"] = 0;
  result["cacheScope"] = "private";
}

}  // namespace carrel::frontends::mcp
