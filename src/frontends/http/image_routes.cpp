#include "frontends/http/paging.h"
#include "frontends/http/upload.h"
#include "lib/base/text.h"
#include "model/config/daemon_settings.h"
#include "services/views/views.h"

namespace carrel::frontends::http {
namespace {

using Type = Parameter::Type;

std::string by_name(const json::object& item) {
  return text_at(&item, "name") + " " + text_at(&item, "digest");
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
  co_return co_await x->response.reply(image_json(image));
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

constexpr auto kCommitFields =
    std::to_array<Parameter>({{"name", Type::string, true, "The new image's name."}});

Handled commit(Exchange* x) {
  CARREL_CO_TRY(const NamedImage image,
                co_await x->services().snapshots.commit(x->who(), x->id(), x->body.text("name")));
  co_return co_await x->response.reply(image_json(image));
}

Handled remove_image(Exchange* x) {
  CARREL_CO_CHECK(co_await x->services().images.remove(x->who(), x->path.at("name")));
  co_return co_await x->response.reply_empty();
}

Handled collect(Exchange* x) {
  CARREL_CO_TRY(const json::object report, co_await collect_garbage(&x->services(), x->who()));
  co_return co_await x->response.reply(report);
}

}  // namespace

std::vector<Route> image_routes() {
  constexpr std::string_view kImage = "/v1/images/{name...}";
  return {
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
  };
}

}  // namespace carrel::frontends::http
