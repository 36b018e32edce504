#include "frontends/common/bundle_calls.h"
#include "frontends/http/paging.h"
#include "frontends/http/route.h"
#include "frontends/http/upload.h"
#include "lib/base/text.h"
#include "services/tools/calls.h"
#include "services/tools/result.h"
#include "services/tools/survey.h"
#include "services/views/views.h"

namespace carrel::frontends::http {

// Bundles and tools.
namespace {

Handled push_bundle(Exchange* x) {
  CARREL_CO_TRY(const BundleReference reference, parse_bundle_reference(x->path.at("bundle")));
  if (reference.tag.empty())
    co_return fail(Code::invalid_request, "a digest comes from the content, and cannot be given",
                   "use NAME or NAME:TAG");
  ContentJob job{.call = wire::AddBundle{.name = reference.name}};
  CARREL_CO_TRY(const auto upload, Upload::start(*x, job));
  auto pushing = x->services().bundles.push(x->who(), std::move(job), reference.tag);
  const Result<BundleView> view = co_await std::move(pushing);
  CARREL_CO_CHECK(co_await upload->finish());
  CARREL_CO_CHECK(view);
  co_return co_await x->response.reply(bundle_json(*view));
}

constexpr auto kSignatureFields = std::to_array<Parameter>({
    {"key", Parameter::Type::string, true, "`ed25519:` and the public key, in hex."},
    {"signature", Parameter::Type::string, true,
     "In hex, over the lines `carrel bundle 1`, the name and the digest."},
});

Handled sign_bundle(Exchange* x) {
  CARREL_CO_TRY(const BundleReference reference, parse_bundle_reference(x->path.at("bundle")));
  const Signature signature{x->body.text("key"), x->body.text("signature")};
  CARREL_CO_TRY(const BundleView view,
                co_await x->services().bundles.add_signature(x->who(), reference, signature));
  co_return co_await x->response.reply(bundle_json(view));
}

Handled read_store_file(Exchange* x) {
  const std::string path = concat(bundle_files::kRoot, "/", x->path.at("bundle"), "/",
                                  x->path.at("folder"), "/", x->path.at("file"));
  CARREL_CO_TRY(const StoreFile file, co_await open_store_file(&x->services(), x->who(), path));
  co_return co_await x->response.reply_from(file.stream.get(), file.size);
}

tools::ToolCall request_of(Exchange* x, tools::ToolSession* tool_session) {
  tools::ToolCall call{.tool_session = tool_session,
                       .who = x->who(),
                       .state = std::make_shared<tools::CallState>(x->services().loop),
                       .interactive = x->query.flag("interactive")};
  x->cancellation.when_cancelled([state = call.state] { state->cancel(); });
  return call;
}

Handled list_tools(Exchange* x) {
  tools::ToolSession tool_session(x->services().gateway, x->target(), tools::Frontend::http);
  tools::ToolCall call = request_of(x, &tool_session);
  CARREL_CO_TRY(const tools::Catalogue catalogue, co_await tools::survey(&call));
  json::object body;
  body["tools"] = offered_json(catalogue);
  body["missing_tools"] = missing_json(catalogue.missing);
  body["warnings"] = array_of(catalogue.warnings);
  co_return co_await x->response.reply(body);
}

constexpr auto kCallQuery = std::to_array<Parameter>({
    {"interactive", Parameter::Type::boolean, false,
     "Let a call that needs an approval wait in /v1/approvals. Otherwise it is denied at once."},
});

Handled call_named_tool(Exchange* x) {
  CARREL_CO_TRY(json::value arguments, co_await x->request.read_json(true));
  tools::ToolSession tool_session(x->services().gateway, x->target(), tools::Frontend::http);
  tools::ToolCall call = request_of(x, &tool_session);
  tools::CallOutcome outcome =
      co_await tools::call_tool(&call, x->path.at("tool"), std::move(arguments));
  CARREL_CO_TRY(tools::ToolResult result, std::move(outcome.result));
  const json::object shown = tool_result_json(std::move(result), {});
  co_return co_await x->response.reply(shown);
}

}  // namespace

std::vector<Route> tool_routes() {
  constexpr std::string_view kBundle = "/v1/bundles/{bundle}";
  return {
      {.method = "GET",
       .path = "/v1/conversations/{id}/tools",
       .operation = "listTools",
       .summary = "List the tools that this token has there, and those that are missing.",
       .gives = "ToolList",
       .handle = list_tools},
      {.method = "POST",
       .path = "/v1/conversations/{id}/tools/{tool}",
       .operation = "callTool",
       .summary = "Call a tool. The body is its arguments.",
       .query = kCallQuery,
       .takes = kJsonType,
       .gives = "ToolResult",
       .handle = call_named_tool},
      {.method = "PUT",
       .path = kBundle,
       .operation = "pushBundle",
       .summary = "Store a tar of a bundle's files as NAME or NAME:TAG.",
       .needs = Needs::admin,
       .takes = kBytesType,
       .gives = "StoredBundle",
       .handle = push_bundle},
      {.method = "POST",
       .path = "/v1/bundles/{bundle}/signatures",
       .operation = "signBundle",
       .summary = "Add a signature to a build.",
       .needs = Needs::admin,
       .fields = kSignatureFields,
       .gives = "StoredBundle",
       .handle = sign_bundle},
      {.method = "GET",
       .path = "/v1/bundles/{bundle}/{folder}/{file}",
       .operation = "readBundleStore",
       .summary = "Read a file of the store, as another Carrel does. A narrowed token needs the "
                  "grant bundle_store.",
       .gives = kBytesType,
       .handle = read_store_file},
  };
}

}  // namespace carrel::frontends::http
