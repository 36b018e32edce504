#include "services/builds/builds.h"

#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "model/conversation/nodes.h"
#include "model/plan/layout.h"
#include "services/builds/image_build.h"

namespace carrel::builds {
namespace {

std::string new_draft() { return concat(layout::kScratch, "/", random_id()); }

Task<> record_output(BuildRecord* record, const BuildOutput* caller, std::string text) {
  record->add_output(text);
  if (*caller) co_await (*caller)(std::move(text));
}

}  // namespace

Task<ImageNeed> Builds::need_of(Who who, Target target) {
  if (!who->scope.admin) co_return ImageNeed();
  // Whatever is wrong with the target, the call that uses it will say.
  const std::string fallback(kDefaultEnvironment);
  const auto chosen =
      co_await services_.deps.environments.resolve(who, target.environment, fallback);
  if (!chosen || chosen->environment->remote()) co_return ImageNeed();
  const Environment& environment = *chosen->environment;
  std::vector<Addition> additions = target.additions;
  if (target.conversation) {
    const auto view = co_await services_.conversations.find(who, *target.conversation);
    if (is_elsewhere(view) ||
        (view && !view->stored.disk.empty() &&
         (view->stored.image == environment.image || view->stored.environment != environment.name)))
      co_return ImageNeed();
    if (view) std::ranges::copy(view->stored.additions, std::back_inserter(additions));
  }
  if (!environment.build &&
      (is_digest(environment.image) || services_.deps.images.find(environment.image)))
    co_return ImageNeed();
  ImageNeed need{environment.image, environment.build};
  for (const Addition& each : additions) {
    if (each.is_mount() && each.mode == MountMode::rw) need.writable.push_back(each.source);
  }
  for (const HostMount& mount : environment.boundary.mounts) {
    if (mount.mode == MountMode::rw) need.writable.push_back(mount.source);
    for (const Guard& guard : mount.guards) {
      if (guard.hides) need.hidden.push_back(resolve_against(mount.source, guard.path));
    }
  }
  co_return need;
}

Result<BuildNeeds> Builds::plan(const Authority& who, const BuildRequest& request) const {
  CARREL_CHECK(require_admin(who, "build images"));
  CARREL_TRY(const BuildPlan plan, BuildPlan::make(request));
  CARREL_TRY(BuildNeeds needs, plan.needs());
  std::erase_if(needs.missing_images, [&](const std::string& name) {
    const auto image = services_.deps.images.find(name);
    if (image && (*image)->settings &&
        (*image)->settings->configuration.contains(R"("OnBuild":[")"))
      needs.paths.emplace_back(".");
    return image || is_digest(name);
  });
  return needs;
}

Task<Result<>> Builds::remove_folder(std::string path) {
  const auto job = [&] {
    return remove_tree(resolve_against(services_.deps.images.folder(), path));
  };
  co_return co_await on_own_thread(&services_.deps.loop, job);
}

Task<Result<NamedImage>> Builds::build_in(std::string draft, StepRunner::Parts parts,
                                          std::shared_ptr<Fd> context) {
  Images& images = services_.deps.images;
  const BuildRequest& request = parts.request;
  CARREL_CO_TRY(const BuildPlan plan, BuildPlan::make(request));
  ContentJob unpack{.call = wire::UnpackContext{},
                    .input = std::move(context),
                    .cancellation = &parts.cancellation};
  auto unpacking = run_content_job<wire::StoredBundle>(&services_.deps.loop, std::move(unpack),
                                                       images.folder(), draft);
  CARREL_CO_TRY(const wire::StoredBundle unpacked, co_await std::move(unpacking));
  ImageBuild build(plan, parts, {{resolve_against(draft, wire::kContextFolder)}, unpacked.digest});
  CARREL_CO_TRY(const Image image, co_await build.stage(plan.last_stage()));
  const std::shared_ptr<const Image> same = co_await images.find_whole(image.digest);
  const ContentJob finish{.call = wire::FinishImage{image}, .cancellation = &parts.cancellation};
  auto naming = same ? images.record(request.name, *same) : images.add(request.name, finish);
  CARREL_CO_TRY(const NamedImage named, co_await std::move(naming));
  if (!request.recipe.empty())
    CARREL_CO_CHECK(co_await images.record(Images::cache_name(request.recipe), *named.image));
  co_return named;
}

Task<Result<NamedImage>> Builds::build(Who who, BuildRequest request, std::shared_ptr<Fd> context,
                                       BuildOutput output, Cancellation* cancellation) {
  CARREL_CO_CHECK(require_admin(*who, "build images"));
  CARREL_CO_TRY(request.name, new_image_name(request.name));
  Images& images = services_.deps.images;
  if (!request.recipe.empty()) {
    const auto made = co_await images.find_whole(Images::cache_name(request.recipe));
    const auto current = images.find(request.name);
    if (made && current && (*current)->digest == made->digest)
      co_return NamedImage{request.name, made};
  }
  const std::string fallback(kDefaultEnvironment);
  CARREL_CO_TRY(const ChosenEnvironment chosen, co_await services_.deps.environments.resolve(
                                                    who, request.target.environment, fallback));
  CARREL_CO_CHECK(widened(chosen.environment->boundary, request.target.additions));
  ++running_;
  const AtExit done([this] { --running_; });
  const std::string draft = new_draft();
  const std::shared_ptr<BuildRecord> record = history_.begin(request.name);
  const BuildOutput recorded = [&](std::string text) {
    return record_output(record.get(), &output, std::move(text));
  };
  const StepRunner::Parts parts{services_, request,       *who,    chosen.environment,
                                recorded,  *cancellation, caches_, output == nullptr};
  Result<NamedImage> image = co_await build_in(draft, parts, std::move(context));
  record->ended_ms = unix_milliseconds();
  if (!image) record->error = image.error();
  std::ignore = co_await remove_folder(draft);
  co_return image;
}

Task<Result<>> Builds::export_to(Who who, std::string name, std::shared_ptr<Fd> file,
                                 Cancellation* cancellation) {
  CARREL_CO_CHECK(require_admin(*who, "export images"));
  Images& images = services_.deps.images;
  if (!is_digest(name)) {
    CARREL_CO_TRY(const ImageReference reference, parse_image_reference(name));
    name = reference.name();
  }
  CARREL_CO_TRY(const auto image, images.find(name));
  if (image->on_host)
    co_return fail(
        Code::invalid_request,
        concat(quote(name),
               " lies over this machine's own programs, so it has no files of its own to export"),
        "export an image that was pulled, imported or built");
  CARREL_CO_CHECK(co_await images.obtain(image));
  const std::string draft = new_draft();
  ContentJob job{.call = wire::ExportImage{*image, name},
                 .input = std::move(file),
                 .cancellation = cancellation};
  auto writing = run_content_job<wire::StoredBundle>(&services_.deps.loop, std::move(job),
                                                     images.folder(), draft);
  const Result<wire::StoredBundle> written = co_await std::move(writing);
  std::ignore = co_await remove_folder(draft);
  CARREL_CO_CHECK(written);
  co_return Result<>();
}

Task<Result<>> Builds::drop_caches() {
  const std::string& folder = services_.deps.images.folder();
  const std::string caches = resolve_against(folder, layout::kBuildCaches);
  for (const std::string& name : names_in(caches)) {
    if (running_ > 0) break;
    const std::string doomed = new_draft();
    if (::rename(resolve_against(caches, name).c_str(), resolve_against(folder, doomed).c_str()) ==
        0)
      CARREL_CO_CHECK(co_await remove_folder(doomed));
  }
  co_return Result<>();
}

}  // namespace carrel::builds
