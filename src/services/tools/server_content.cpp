#include "services/tools/server_content.h"

#include "lib/base/text.h"
#include "model/text/excerpt.h"
#include "services/tools/asking.h"
#include "services/tools/survey.h"

namespace carrel::tools {
namespace {

constexpr size_t kMostContentPages = 100;

struct ContentList {
  std::string_view method;
  // The list's member of the result, and the member that names an item.
  std::string_view member;
  std::string_view identity;
};
constexpr ContentList kResources{"resources/list", "resources", "uri"};
constexpr ContentList kTemplates{"resources/templates/list", "resourceTemplates", "uriTemplate"};
constexpr ContentList kPrompts{"prompts/list", "prompts", "name"};

class ContentRequest {
 public:
  ContentRequest(ToolCall& call, std::string method) : call_(call), method_(std::move(method)) {}

  Task<Result<json::object>> run() {
    CARREL_CO_CHECK(co_await find_servers());
    for (const ContentList* kind : {&kResources, &kTemplates, &kPrompts}) {
      if (method_ == kind->method) co_return co_await list_all(kind);
    }
    if (method_ == "prompts/get") co_return co_await get_prompt();
    co_return co_await read_resource();
  }

 private:
  using Server = std::shared_ptr<Upstream>;

  // A read cannot wait for an approval, so KEY_resources or KEY_prompts is withheld if tools.ask
  // matches it.
  Task<Result<>> find_servers() {
    const std::string feature = method_.substr(0, method_.find('/'));
    CARREL_CO_TRY(const Catalogue catalogue, co_await survey(&call_));
    const ToolSettings& settings = *catalogue.facts().environment.tools;
    for (const ToolSources::Server& each : catalogue.sources.servers) {
      const std::string grant = concat(each.upstream->server().key, "_", feature);
      if (each.listing && *each.listing && each.upstream->offers(feature) &&
          is_granted(settings, *call_.who, grant) && !matches_any(settings.ask, grant))
        servers_.push_back(each.upstream);
    }
    co_return Result<>();
  }

  Task<Result<json::object>> ask(Server server, std::string method, json::object params) {
    bool is_unasked = false;
    const Peer::Extras extras{.elicit = questions_of(&call_, server, &is_unasked)};
    Result<json::object> answer = co_await server->ask(std::move(method), std::move(params), extras,
                                                       &call_.state->cancellation);
    if (!answer)
      co_return fail(answer.error().code,
                     about_server(server->server(), *call_.who, answer.error()));
    json::value shown = std::move(*answer);
    constexpr auto kLabels =
        std::to_array<std::string_view>({"type", "mimeType", "role", "nextCursor"});
    mask_strings(shown, server->masks(), kLabels);
    for (const char* key : {"_meta", "resultType", "ttlMs", "cacheScope"})
      shown.get_object().erase(key);
    co_return std::move(shown.get_object());
  }

  Task<Result<json::array>> list_of(Server server, const ContentList* kind) {
    json::array items;
    json::object params;
    for (size_t pages = 0, size = 0; pages < kMostContentPages && size < kLargestJson / 2;
         ++pages) {
      const Result<json::object> page = co_await ask(server, std::string(kind->method), params);
      // Many servers that have resources lack the method for templates.
      if (!page && kind == &kTemplates && page.error().code == Code::tool_failed) co_return items;
      CARREL_CO_CHECK(page);
      size += json_text(*page).size();
      if (const json::array* listed = array_at(&*page, kind->member)) {
        for (const json::value& each : *listed) {
          if (string_at(each.if_object(), kind->identity) != nullptr &&
              string_at(each.if_object(), "name") != nullptr)
            items.push_back(each);
        }
      }
      if (text_at(&*page, "nextCursor").empty()) co_return items;
      params["cursor"] = text_at(&*page, "nextCursor");
    }
    co_return fail(Code::too_large,
                   concat("the server ", quote(server->server().key), " lists more than ",
                          kMostContentPages, " pages, or 16 MiB"));
  }

  Task<Result<json::object>> list_all(const ContentList* kind) {
    json::array all;
    for (const Server& server : servers_) {
      CARREL_CO_TRY(json::array items, co_await list_of(server, kind));
      for (json::value& each : items) {
        if (kind == &kPrompts)
          each.get_object()["name"] =
              offered_name(server->server().key, text_at(each.if_object(), "name"));
        all.push_back(std::move(each));
      }
    }
    json::object result;
    result[kind->member] = std::move(all);
    co_return result;
  }

  Task<Result<json::object>> fetch(Server server, json::object params, std::string subject) {
    const ToolSession& session = *call_.tool_session;
    session.parts().event_log.record(session.key(*call_.who), "server_read",
                                     asked_by(*call_.who)
                                         .add("server", server->server().key)
                                         .add("method", method_)
                                         .add("name", excerpt(subject, 2048)));
    return ask(std::move(server), method_, std::move(params));
  }

  Task<Result<json::object>> get_prompt() {
    const std::string name = text_at(&call_.params, "name");
    for (const Server& server : servers_) {
      if (!name.starts_with(server->server().key + "_")) continue;
      CARREL_CO_TRY(const json::array prompts, co_await list_of(server, &kPrompts));
      for (const json::value& each : prompts) {
        json::object params;
        params["name"] = text_at(each.if_object(), "name");
        if (offered_name(server->server().key, text_at(&params, "name")) != name) continue;
        if (const json::object* arguments = object_at(&call_.params, "arguments"))
          params["arguments"] = *arguments;
        co_return co_await fetch(server, params, name);
      }
    }
    co_return fail(Code::not_found, concat("there is no prompt ", quote(name)));
  }

  // A URI goes only to the server that lists it or a template for it, unless there is just one.
  Task<Result<json::object>> read_resource() {
    const std::string uri = text_at(&call_.params, "uri");
    std::vector<Server> owners = servers_.size() == 1 ? servers_ : std::vector<Server>();
    for (const ContentList* kind : {&kResources, &kTemplates}) {
      const auto covers = [&](const json::value& item) {
        const std::string listed = text_at(item.if_object(), kind->identity);
        return kind == &kResources ? listed == uri
                                   : !listed.starts_with('{') &&
                                         uri.starts_with(listed.substr(0, listed.find('{')));
      };
      const std::vector<Server> candidates = owners.empty() ? servers_ : std::vector<Server>();
      for (const Server& server : candidates) {
        CARREL_CO_TRY(const json::array items, co_await list_of(server, kind));
        if (std::ranges::any_of(items, covers)) owners.push_back(server);
      }
    }
    if (owners.size() != 1)
      co_return fail(Code::not_found,
                     concat(owners.empty() ? "no server that is granted" : "more than one server",
                            " lists the resource ", quote(uri)));
    json::object params;
    params["uri"] = uri;
    co_return co_await fetch(owners.front(), params, uri);
  }

  ToolCall& call_;
  std::string method_;
  std::vector<Server> servers_;
};

}  // namespace

bool is_content_method(std::string_view method) {
  return method == kResources.method || method == kTemplates.method || method == kPrompts.method ||
         method == "resources/read" || method == "prompts/get";
}

bool may_have_content(const SandboxFacts& facts) {
  const ToolSettings& settings = *facts.environment.tools;
  return !settings.servers.empty() || !settings.import_file.empty() || !settings.bundles.empty() ||
         !facts.environment.boundary.mcp_configs.empty();
}

Task<Result<json::object>> ask_for_content(ToolCall* call, std::string method) {
  ContentRequest request(*call, std::move(method));
  co_return co_await request.run();
}

}  // namespace carrel::tools
