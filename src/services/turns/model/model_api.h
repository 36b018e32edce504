#pragma once

#include "lib/json/json.h"
#include "model/environment/agent_settings.h"

namespace carrel::turns {

// Inspects requests to the three model APIs. Nothing here does any I/O.

// The gateway adds the real key only for routes of these kinds, never for one that stores files or
// manages an account.
enum class RequestKind : uint8_t { generate, look_up, search_web };
std::optional<RequestKind> request_kind_of(ModelApi api, std::string_view method,
                                           std::string_view path);
// Joins `base` and `target` as the API's own SDK does, with two corrections: a bare OpenAI origin
// gets /v1, and another API's base that ends in a version keeps that version.
std::string upstream_url(ModelApi api, std::string_view base, std::string_view target);
std::pair<std::string, std::string> key_header(ModelApi api, const std::string& key,
                                               bool is_bearer);

// The names under which a request offers tools.
std::vector<std::string> tools_offered(const json::value& body);
// The names in `wanted` that are not in `offered`, ignoring the prefix that the harness has added.
std::vector<std::string> tools_left_out(std::span<const std::string> wanted,
                                        std::span<const std::string> offered);
// Whether a single string in `body` contains both `mark` and `text`.
bool carries(const json::value& body, std::string_view mark, std::string_view text);

}  // namespace carrel::turns
