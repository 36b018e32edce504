#include "frontends/http/paging.h"
#include "frontends/http/upload.h"
#include "lib/base/text.h"
#include "model/config/daemon_settings.h"
#include "services/views/views.h"

namespace carrel::frontends::http {
namespace {

using Type = Parameter::Type;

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

Task<> send_progress(Exchange* x, wire::Progress progress) {
  json::object event;
  event["type"] = "progress";
  event["step"] = to_utf8(progress.step);
  event["done"] = progress.done;
  event["total"] = progress.total;
  std::ignore = co_await x->response.send_event("progress", event);
}

Handled pull_image(Exchange* x) {
  wire::PullImage pull{.reference = x->body.text("reference"),
                       .plain_http = x->body.flag("insecure"),
                       .largest = x->body.number("max_size", kDefaultLargestImage)};
  if (x->body.has("username") || x->body.has("password"))
    pull.login = {x->body.text("username"), x->body.text("password")};
  ContentJob job{.call = pull, .variables = environment_variables(kNetworkVariables)};
  CARREL_CO_TRY(const std::string name, Images::check_addition(*x->who(), job.call));
  if (x->wants_events()) {
    CARREL_CO_CHECK(co_await x->response.begin_events());
    job.on_progress = std::bind_front(send_progress, x);
  }
  CARREL_CO_TRY(const NamedImage image, co_await add_image(x, name, job));
  json::object shown = image_json(image);
  if (!x->response.sends_events()) co_return co_await x->response.reply(shown);
  shown["type"] = "result";
  co_return co_await x->response.send_event("result", shown);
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
  co_return co_await x->response.reply(image_json(*image));
}

}  // namespace

std::vector<Route> image_routes() {
  constexpr std::string_view kImage = "/v1/images/{name...}";
  return {
      {.method = "POST",
       .path = "/v1/images",
       .operation = "pullImage",
       .summary = "Pull an image from a registry. With `Accept: text/event-stream`, its progress "
                  "comes first.",
       .needs = Needs::admin,
       .fields = kPullFields,
       .gives = "Image",
       .streams = "PullEvent",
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
  };
}

}  // namespace carrel::frontends::http
