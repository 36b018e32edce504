// Environments, images and tokens.
#include "api/http/paging.h"
#include "api/http/upload.h"
#include "api/json_environment.h"
#include "base/text.h"
#include "core/daemon_settings.h"
#include "shapes/shapes.h"
#include "shapes/summary.h"

namespace carrel::api::http {
namespace {

using Type = Parameter::Type;

constexpr int64_t kLargestSafeInteger = (int64_t{1} << 53U) - 1;

std::string by_name(const json::object& item) {
  return text_at(&item, "name") + " " + text_at(&item, "digest");
}

Handled list_environments(Exchange* x) {
  CARREL_CO_TRY(const auto views, co_await x->services().environments.list(x->who()));
  co_return co_await reply_page(x, "environments", each_json(views, environment_json), by_name);
}

Handled get_environment(Exchange* x) {
  CARREL_CO_TRY(const auto view,
                co_await x->services().environments.find(x->who(), x->path.at("name")));
  co_return co_await x->reply(environment_json(view));
}

Task<Result<EnvironmentFile>> read_environment(Exchange* x) {
  const std::string& name = x->path.at("name");
  EnvironmentFile file{.path = name + ".toml"};
  CARREL_CO_TRY(file.text, co_await x->read_text(kLargestEnvironmentFile, "the environment"));
  // No TOML file starts with a brace, and curl calls whatever it sends a form.
  const std::string_view start =
      trim(std::string_view(file.text).substr(file.text.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  // As when curl cannot read its file. It would lift every limit.
  if (start.empty())
    co_return fail(Code::invalid_environment, "the body is empty",
                   "send the file, as with curl -T FILE; or {} for the defaults");
  if (x->head().lists("content-type", kJsonType) || start.starts_with('{')) {
    file.path.clear();
    CARREL_CO_TRY(file.text, environment_as_toml(file.text));
  }
  co_return file;
}

Handled put_environment(Exchange* x) {
  CARREL_CO_TRY(const EnvironmentFile file, co_await read_environment(x));
  CARREL_CO_TRY(const auto view,
                co_await x->services().environments.apply(x->who(), file, x->path.at("name")));
  co_return co_await x->reply(environment_json(view));
}

Handled check_environment(Exchange* x) {
  CARREL_CO_TRY(const EnvironmentFile file, co_await read_environment(x));
  CARREL_CO_TRY(const auto view,
                co_await x->services().environments.check(x->who(), file, x->path.at("name")));
  json::object body;
  json::array& rows = body["summary"].emplace_array();
  for (const auto& row : environment_summary(view, true)) rows.emplace_back(array_of(row));
  body["warnings"] = array_of(view.warnings);
  co_return co_await x->reply(body);
}

Handled remove_environment(Exchange* x) {
  CARREL_CO_CHECK(co_await x->services().environments.remove(x->who(), x->path.at("name")));
  co_return co_await x->reply_empty();
}

Handled list_images(Exchange* x) {
  CARREL_CO_TRY(const auto images, x->services().images.list(*x->who()));
  co_return co_await reply_page(x, "images", each_json(images, image_json), by_name);
}

Task<Result<NamedImage>> add_image(Exchange* x, std::string name, ContentJob job) {
  job.cancellation = &x->cancellation;
  return x->services().images.add(std::move(name), std::move(job));
}

constexpr Parameter kLargest{"max_size", Type::integer,
                             false,      "The most bytes that it may unpack to. Default 32 GiB.",
                             1,          kLargestSafeInteger};
constexpr auto kPullFields = std::to_array<Parameter>({
    {"reference", Type::string, true, "[REGISTRY/]NAME[:TAG], or NAME@sha256:DIGEST."},
    {"username", Type::string, false, "The registry's login. It is not stored."},
    {"password", Type::string, false, "Its password or token."},
    {"insecure", Type::boolean, false, "Allow plain HTTP to a registry that is not on loopback."},
    kLargest,
});

Handled pull_image(Exchange* x) {
  wire::PullImage pull{.reference = x->body.text("reference"),
                       .plain_http = x->body.flag("insecure"),
                       .largest = x->body.number("max_size", kDefaultLargestImage)};
  if (x->body.has("username") || x->body.has("password"))
    pull.login = {x->body.text("username"), x->body.text("password")};
  const ContentJob job{.call = pull, .variables = environment_variables(kNetworkVariables)};
  CARREL_CO_TRY(const std::string name, Images::check_addition(*x->who(), job.call));
  CARREL_CO_TRY(const NamedImage image, co_await add_image(x, name, job));
  co_return co_await x->reply(image_json(image));
}

constexpr std::array kImportQuery{kLargest};

Handled import_image(Exchange* x) {
  ContentJob job{
      .call = wire::ImportImage{.name = x->path.at("name"),
                                .largest = x->query.number("max_size", kDefaultLargestImage)}};
  CARREL_CO_TRY(const std::string name, Images::check_addition(*x->who(), job.call));
  CARREL_CO_TRY(const auto upload, Upload::start(*x, job));
  auto adding = add_image(x, name, std::move(job));
  const Result<NamedImage> image = co_await std::move(adding);
  CARREL_CO_CHECK(co_await upload->finish());
  CARREL_CO_CHECK(image);
  co_return co_await x->reply(image_json(*image));
}

constexpr auto kCommitFields =
    std::to_array<Parameter>({{"name", Type::string, true, "The new image's name."}});

Handled commit(Exchange* x) {
  CARREL_CO_TRY(const NamedImage image,
                co_await x->conversations().commit(x->who(), x->id(), x->body.text("name")));
  co_return co_await x->reply(image_json(image));
}

Handled remove_image(Exchange* x) {
  CARREL_CO_CHECK(co_await x->services().images.remove(x->who(), x->path.at("name")));
  co_return co_await x->reply_empty();
}

Handled collect(Exchange* x) {
  CARREL_CO_TRY(const json::object report, co_await collect_garbage(&x->services(), x->who()));
  co_return co_await x->reply(report);
}

constexpr auto kTokenFields = std::to_array<Parameter>({
    {"tenant", Type::string, false, "Default `default`."},
    {"admin", Type::boolean, false, "May write environments, images and tokens, of every tenant."},
    {"environments", Type::string_list, false,
     "Globs. Default: all for the tenant `default`, and `default` for any other."},
    {"conversation", Type::string, false, "The only conversation that it may use."},
    {"grants", Type::string_list, false,
     "Globs over tools. Once given, commands and files need `shell`."},
    {"expires_in_ms", Type::integer, false, "Default: it never expires.", 1, kLargestSafeInteger},
});

Handled create_token(Exchange* x) {
  for (const std::string_view list : {"environments", "grants"}) {
    // Whoever sends an empty list means "none", and would get the default, which is wider.
    if (x->body.has(list) && x->body.list(list).empty()) {
      co_return fail(
          Code::invalid_request, concat(quote(list), " is empty"),
          R"(leave it out for the default, or give a name that nothing has, such as "none")");
    }
  }
  const Scope scope{x->body.optional_text("tenant").value_or(std::string(kDefaultTenant)),
                    x->body.flag("admin"), x->body.list("environments"),
                    x->body.optional_text("conversation"), x->body.list("grants")};
  CARREL_CO_TRY(const NewToken made, co_await x->services().tokens.create(
                                         x->who(), scope, x->body.number("expires_in_ms", 0)));
  json::object shown = token_json(made.stored);
  shown["token"] = made.secret;
  co_return co_await x->reply(shown, 201);
}

Handled list_tokens(Exchange* x) {
  CARREL_CO_TRY(const auto tokens, x->services().tokens.list(*x->who()));
  const KeyOf key = [](const json::object& item) { return text_at(&item, "id"); };
  co_return co_await reply_page(x, "tokens", each_json(tokens, token_json), key);
}

Handled revoke_token(Exchange* x) {
  CARREL_CO_CHECK(co_await x->services().tokens.revoke(x->who(), x->path.at("token")));
  co_return co_await x->reply_empty();
}

}  // namespace

std::vector<Route> operator_routes() {
  constexpr std::string_view kEnvironment = "/v1/environments/{name}";
  constexpr std::string_view kImage = "/v1/images/{name...}";
  return {
      {.method = "GET",
       .path = "/v1/environments",
       .operation = "listEnvironments",
       .summary = "List the environments that this token may use.",
       .query = kPaging,
       .gives = "EnvironmentList",
       .handle = list_environments},
      {.method = "GET",
       .path = kEnvironment,
       .operation = "getEnvironment",
       .summary = "Show an environment. Only an admin gets its source.",
       .gives = "Environment",
       .handle = get_environment},
      {.method = "PUT",
       .path = kEnvironment,
       .operation = "putEnvironment",
       .summary =
           "Store an environment, or a new revision of it, from TOML or the same keys as JSON.",
       .needs = Needs::admin,
       .takes = "application/toml application/json",
       .gives = "Environment",
       .handle = put_environment},
      {.method = "POST",
       .path = "/v1/environments/{name}/check",
       .operation = "checkEnvironment",
       .summary = "Say what an environment would allow, and store nothing.",
       .needs = Needs::admin,
       .takes = "application/toml application/json",
       .gives = "EnvironmentCheck",
       .handle = check_environment},
      {.method = "DELETE",
       .path = kEnvironment,
       .operation = "deleteEnvironment",
       .summary = "Delete an environment that no conversation has.",
       .needs = Needs::admin,
       .statuses = "204",
       .handle = remove_environment},
      {.method = "GET",
       .path = "/v1/images",
       .operation = "listImages",
       .summary = "List the images.",
       .needs = Needs::admin,
       .query = kPaging,
       .gives = "ImageList",
       .handle = list_images},
      {.method = "POST",
       .path = "/v1/images",
       .operation = "pullImage",
       .summary = "Pull an image from a registry.",
       .needs = Needs::admin,
       .fields = kPullFields,
       .gives = "Image",
       .handle = pull_image},
      {.method = "PUT",
       .path = kImage,
       .operation = "importImage",
       .summary = "Import a tar of a root file system, of `docker save` or of an OCI layout.",
       .needs = Needs::admin,
       .query = kImportQuery,
       .takes = kBytesType,
       .gives = "Image",
       .handle = import_image},
      {.method = "DELETE",
       .path = kImage,
       .operation = "deleteImage",
       .summary = "Remove a name. Conversations that are on the image keep it.",
       .needs = Needs::admin,
       .statuses = "204",
       .handle = remove_image},
      {.method = "POST",
       .path = "/v1/conversations/{id}/commit",
       .operation = "commitImage",
       .summary = "Make an image of a conversation's files.",
       .needs = Needs::admin,
       .fields = kCommitFields,
       .gives = "Image",
       .handle = commit},
      {.method = "POST",
       .path = "/v1/gc",
       .operation = "collectGarbage",
       .summary = "Delete unused images, layers and bundles, and dead tokens.",
       .needs = Needs::admin,
       .gives = "Collected",
       .handle = collect},
      {.method = "GET",
       .path = "/v1/tokens",
       .operation = "listTokens",
       .summary = "List the tokens, without their secrets.",
       .needs = Needs::admin,
       .query = kPaging,
       .gives = "TokenList",
       .handle = list_tokens},
      {.method = "POST",
       .path = "/v1/tokens",
       .operation = "createToken",
       .summary = "Make a token. This is the only time that it is shown.",
       .needs = Needs::admin,
       .fields = kTokenFields,
       .statuses = "201",
       .gives = "NewToken",
       .handle = create_token},
      {.method = "DELETE",
       .path = "/v1/tokens/{token}",
       .operation = "revokeToken",
       .summary = "Revoke a token by its id, and end all that it has open.",
       .needs = Needs::admin,
       .statuses = "204",
       .handle = revoke_token},
  };
}

}  // namespace carrel::api::http
