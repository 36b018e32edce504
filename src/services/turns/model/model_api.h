#pragma once

#include "lib/json/json.h"
#include "model/environment/agent_settings.h"

namespace carrel::turns {

// What the model gateway knows of the three APIs' requests. Nothing here does any I/O.

// The real key serves these routes alone, and none that keeps files or manages an account.
enum class RequestKind : uint8_t { generate, look_up, search_web };
std::optional<RequestKind> request_kind_of(ModelApi api, std::string_view method,
                                           std::string_view path);
// Joins them as the API's own SDK does. A base that the SDK would get wrong is taken as it was
// meant: OpenAI's bare origin gets /v1, and another API's base that ends in a version keeps that
// one.
std::string upstream_url(ModelApi api, std::string_view base, std::string_view target);
std::pair<std::string, std::string> key_header(ModelApi api, const std::string& key,
                                               bool is_bearer);

// The names under which a request offers tools.
std::vector<std::string> tools_offered(const json::value& body);
// Those of `wanted` that are not among them, whatever prefix the harness has added.
std::vector<std::string> tools_left_out(std::span<const std::string> wanted,
                                        std::span<const std::string> offered);
// Whether one string of the body has them both.
bool carries(const json::value& body, std::string_view mark, std::string_view text);

}  // namespace carrel::turns
