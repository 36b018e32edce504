#include "services/turns/model/model_api.h"

#include <algorithm>
#include <set>

#include "lib/base/text.h"
#include "model/environment/tool_settings.h"

namespace carrel::turns {
namespace {

struct ModelRoute {
  ModelApi api;
  std::string_view method;
  // A glob.
  std::string_view path;
  RequestKind kind;
};

constexpr auto kModelRoutes = std::to_array<ModelRoute>({
    {ModelApi::anthropic, "POST", "/v1/messages", RequestKind::generate},
    {ModelApi::anthropic, "POST", "/v1/messages/count_tokens", RequestKind::look_up},
    {ModelApi::anthropic, "GET", "/v1/models*", RequestKind::look_up},
    {ModelApi::openai, "POST", "/v1/responses", RequestKind::generate},
    {ModelApi::openai, "POST", "/v1/responses/compact", RequestKind::generate},
    {ModelApi::openai, "POST", "/v1/chat/completions", RequestKind::generate},
    {ModelApi::openai, "POST", "/v1/alpha/search", RequestKind::search_web},
    {ModelApi::openai, "GET", "/v1/models*", RequestKind::look_up},
    {ModelApi::gemini, "POST", "/v1*/models/*:streamGenerateContent", RequestKind::generate},
    {ModelApi::gemini, "POST", "/v1*/models/*:generateContent", RequestKind::generate},
    {ModelApi::gemini, "POST", "/v1*/models/*:countTokens", RequestKind::look_up},
    {ModelApi::gemini, "GET", "/v1beta/models*", RequestKind::look_up},
});

void gather_names(const json::value& tools, std::vector<std::string>& names) {
  if (const json::array* list = tools.if_array()) {
    for (const json::value& each : *list) gather_names(each, names);
  }
  const json::object* tool = tools.if_object();
  if (tool == nullptr) return;
  if (const json::string* name = string_at(tool, "name")) names.emplace_back(*name);
  for (const std::string_view key : {"tools", "function", "functionDeclarations"}) {
    if (const json::value* inner = tool->if_contains(key)) gather_names(*inner, names);
  }
}

std::string comparable(std::string_view name) {
  std::string plain = lower_case(name);
  std::ranges::replace(plain, '-', '_');
  return plain;
}

}  // namespace

std::optional<RequestKind> request_kind_of(ModelApi api, std::string_view method,
                                           std::string_view path) {
  // A server could resolve a path with these to another route.
  if (path.contains("..") || path.contains("//") ||
      path.find_first_of("%\\#;") != std::string_view::npos)
    return std::nullopt;
  for (const ModelRoute& route : kModelRoutes) {
    if (route.api == api && route.method == method &&
        matches_any(std::array{std::string(route.path)}, std::string(path)))
      return route.kind;
  }
  return std::nullopt;
}

std::string upstream_url(ModelApi api, std::string_view base, std::string_view target) {
  while (base.ends_with('/')) base.remove_suffix(1);
  const std::vector<std::string_view> parts = split(base, '/');
  const std::string_view last = parts.size() > 2 ? parts.back() : "";
  const bool ends_in_version =
      last.size() >= 2 && last[0] == 'v' && last[1] >= '0' && last[1] <= '9';
  if (api == ModelApi::openai ? !last.empty() : ends_in_version)
    target.remove_prefix(target.find('/', 1));
  return concat(base, target);
}

std::pair<std::string, std::string> key_header(ModelApi api, const std::string& key,
                                               bool is_bearer) {
  if (api == ModelApi::openai || is_bearer) return {"authorization", "Bearer " + key};
  return {api == ModelApi::anthropic ? "x-api-key" : "x-goog-api-key", key};
}

std::vector<std::string> tools_offered(const json::value& body) {
  std::vector<std::string> names;
  if (const json::array* tools = array_at(body.if_object(), "tools")) gather_names(*tools, names);
  if (const json::array* items = array_at(body.if_object(), "input")) {
    for (const json::value& item : *items) {
      if (text_at(item.if_object(), "type") == "additional_tools") gather_names(item, names);
    }
  }
  return names;
}

std::vector<std::string> tools_left_out(std::span<const std::string> wanted,
                                        std::span<const std::string> offered) {
  std::set<std::string> endings;
  for (const std::string& name : offered) {
    const std::string plain = comparable(name);
    endings.insert(plain);
    if (const size_t mark = plain.find("carrel_"); mark != std::string::npos) {
      endings.insert(plain.substr(mark + sizeof "carrel"));
      if (plain.substr(mark).starts_with("carrel__"))
        endings.insert(plain.substr(mark + sizeof "carrel_"));
    }
  }
  std::vector<std::string> left_out;
  std::ranges::copy_if(wanted, std::back_inserter(left_out), [&](const std::string& name) {
    return !endings.contains(comparable(name));
  });
  return left_out;
}

bool carries(const json::value& body, std::string_view mark, std::string_view text) {
  if (const json::string* string = body.if_string())
    return std::string_view(*string).contains(mark) && std::string_view(*string).contains(text);
  if (const json::array* list = body.if_array())
    return std::ranges::any_of(*list,
                               [&](const json::value& each) { return carries(each, mark, text); });
  return body.is_object() && std::ranges::any_of(body.get_object(), [&](const auto& member) {
           return carries(member.value(), mark, text);
         });
}

}  // namespace carrel::turns
