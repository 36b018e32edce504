#include "frontends/common/bundle_calls.h"
#include "frontends/operations/handler.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "services/turns/harness/harnesses.h"
#include "services/views/views.h"

namespace carrel::operations {
namespace {

Answer image_listing(const std::vector<NamedImage>& images) {
  Table table{{"NAME", "DIGEST", "SIZE", "CREATED"}};
  for (const auto& [name, image, created_ms] : images) {
    const bool is_host = image->digest == kHostImage;
    table.push_back({name.empty() ? "-" : name, is_host ? "-" : short_digest(image->digest),
                     is_host ? "-" : approximate_size(image->size),
                     created_ms == 0 ? "-" : format_time(created_ms)});
  }
  return {each_json(images, image_json), table};
}

Answer bundle_listing(const std::vector<BundleView>& views) {
  Table table{{"NAME", "TAG", "DIGEST", "SIZE", "SIGNATURES", "CREATED", "CACHED FROM"}};
  for (const auto& [build, tag, signers] : views) {
    table.push_back({build.name, tag.empty() ? "-" : tag, short_digest(build.digest),
                     approximate_size(build.size), concat(signers.size()),
                     format_time(build.created_ms), build.store.empty() ? "-" : build.store});
  }
  return {each_json(views, bundle_json), table};
}

// Other stores are not asked, so that a listing waits for no server.
std::optional<Error> missing_bundle(const Bundles& bundles, const ToolSettings& settings) {
  if (!settings.store.url.empty()) return std::nullopt;
  for (const auto& [key, reference] : settings.bundles) {
    if (const Result<BundleView> found = bundles.find(owner_authority(), reference); !found)
      return found.error();
  }
  return std::nullopt;
}

Answered list_environments(const Call* call) {
  CARREL_CO_TRY(auto views, co_await call->services.environments.list(call->who));
  for (EnvironmentView& view : views) {
    if (!view.problem)
      view.problem = missing_bundle(call->services.bundles, *view.environment->tools);
  }
  co_return listing(each_json(views, environment_json),
                    {"name", "revision", "image", "updated", "problem"});
}

Answered delete_environment(const Call* call) {
  CARREL_CO_CHECK(co_await call->services.environments.remove(call->who, call->text("{name}")));
  co_return removal(call->text("{name}"));
}

Answered commit_image(const Call* call) {
  CARREL_CO_TRY(const NamedImage image, co_await call->services.snapshots.commit(
                                            call->who, call->conversation(), call->text("name")));
  co_return shown(image_json(image), one_word(image.image->digest));
}

Answered list_images(const Call* call) {
  CARREL_CO_TRY(const auto images, call->services.images.list(*call->who));
  co_return image_listing(images);
}

Answered delete_image(const Call* call) {
  const std::string name = call->text("{name}");
  CARREL_CO_TRY(const bool is_gone, co_await call->services.images.remove(call->who, name));
  Answer answer = removal(name);
  if (!call->is_from_cli || is_digest(name)) co_return answer;
  if (!is_gone)
    answer.remarks.emplace_back(
        "the name is gone, but its image is still in use; `carrel gc` removes it once it is not");
  CARREL_CO_TRY(const auto environments, co_await call->services.environments.list(call->who));
  CARREL_CO_TRY(const ImageReference reference, parse_image_reference(name));
  for (const EnvironmentView& view : environments) {
    if (view.environment->image != reference.name()) continue;
    answer.remarks.push_back(
        concat("the environment ", quote(view.revision.name),
               " names it, and can start no new conversation until it is back"));
  }
  co_return answer;
}

Answered collect(const Call* call) {
  CARREL_CO_TRY(const json::object collected, co_await collect_garbage(&call->services, call->who));
  Answer answer = shown(collected, frontends::table_of(collected));
  answer.table.pop_back();
  if (collected.at("layers_spared").as_bool())
    answer.remarks.emplace_back(
        "an image is being added, so no layer was removed; run gc again later");
  co_return answer;
}

Answered list_bundles(const Call* call) {
  CARREL_CO_TRY(const auto views, call->services.bundles.list(*call->who));
  co_return bundle_listing(views);
}

Answered delete_bundle(const Call* call) {
  CARREL_CO_TRY(auto remarks,
                co_await remove_bundle(&call->services, call->who, call->text("{bundle}")));
  co_return removal(call->text("{bundle}"), std::move(remarks));
}

Answered delete_harness(const Call* call) {
  CARREL_CO_CHECK(
      co_await turns::remove_harness(&call->services.bundles, call->who, call->text("{name}")));
  co_return removal(call->text("{name}"));
}

Answered list_harnesses(const Call* call) {
  co_return listing(turns::harnesses_json(call->services.bundles),
                    {"name", "installed", "title", "apis", "packages"});
}

}  // namespace

Handlers content_handlers() {
  return {{"listEnvironments", list_environments}, {"deleteEnvironment", delete_environment},
          {"commitImage", commit_image},           {"listImages", list_images},
          {"deleteImage", delete_image},           {"collectGarbage", collect},
          {"listBundles", list_bundles},           {"deleteBundle", delete_bundle},
          {"listHarnesses", list_harnesses},       {"deleteHarness", delete_harness}};
}

}  // namespace carrel::operations
