#include "services/turns/model/request_policy.h"

#include "lib/base/text.h"
#include "model/text/excerpt.h"
#include "services/turns/model/server_tools.h"

namespace carrel::turns {
namespace {

bool is_key_header(std::string_view name) {
  return name == "authorization" || name == "x-api-key" || name == "x-goog-api-key";
}

std::string_view path_without_query(const net::Head& head) {
  return std::string_view(head.target).substr(0, head.target.find('?'));
}

Denial server_tool_denial(const std::string& name, bool blocks, std::string_view reason) {
  return {.kind = DenialKind::tool,
          .target = data_excerpt(name, 100),
          .quiet = !blocks,
          .remedy = concat(reason, " add to [model]: server_tools = true")};
}

}  // namespace

bool has_placeholder(const net::Head& head, std::string_view placeholder) {
  return std::ranges::any_of(head.headers, [&](const auto& header) {
    return is_key_header(header.first) && header.second.ends_with(placeholder);
  });
}

Result<RequestKind> check_model_route(const net::Head& head, ModelApi api,
                                      std::string_view placeholder) {
  if (!has_placeholder(head, placeholder))
    return fail(Code::forbidden,
                "the request lacks the placeholder key that the harness was given");
  const std::string_view path = path_without_query(head);
  if (const std::optional<RequestKind> kind = request_kind_of(api, head.method, path)) return *kind;
  return fail(Code::forbidden,
              concat("the model gateway does not pass on ", quote(concat(head.method, " ", path))));
}

CheckedBody check_model_body(const net::Head& head, RequestKind kind, std::string_view body,
                             const ModelAccess& model) {
  CheckedBody checked{.parsed = parse_json(to_utf8(body), "the request", {kWholeJson})};
  if (!checked.parsed) return checked;
  // Server tools are removed from the parsed copy even if they are allowed, so that a request for
  // a search alone does not count as a main request.
  const ServerTools found = kind == RequestKind::search_web
                                ? ServerTools{{"web_search"}, true}
                                : remove_server_tools(model.api, *checked.parsed);
  if (model.server_tools) return checked;
  if (const auto other = unchosen_model(path_without_query(head), *checked.parsed, model.name)) {
    checked.denials.push_back(
        server_tool_denial(*other, true,
                           "it is not the turn's model, and could search the web by itself; "
                           "to allow it, choose it with --model, or"));
    checked.parsed =
        fail(Code::invalid_request, concat("the sandbox's boundary denies the model ",
                                           quote(*other), "; only the user can allow it"));
    return checked;
  }
  for (const std::string& name : found.names)
    checked.denials.push_back(
        server_tool_denial(name, found.are_needed,
                           "the model's vendor would run it, outside the boundary; to allow it,"));
  if (found.are_needed)
    checked.parsed = fail(Code::invalid_request,
                          concat("the sandbox's boundary denies the model vendor's own tools (",
                                 join(found.names, ", "), "); only the user can allow them"));
  return checked;
}

}  // namespace carrel::turns
