#include "sandbox/mount_set.h"

#include <algorithm>

#include "lib/base/text.h"

namespace carrel {
namespace {

Task<> mount_into(std::shared_ptr<Result<>> result, std::shared_ptr<Machine> machine,
                  MountPlan plan) {
  *result = co_await machine->mount(std::move(plan));
}

}  // namespace

Task<Result<>> MountSet::apply(Boundary* wanted, std::vector<MountSource> sources,
                               const Boundary* in_force, const Addition* approved) {
  std::vector<HostMount> reached = in_force->mounts;
  const std::map<std::string, PendingMount> pending =
      start_toolchains(wanted->mounts, sources, in_force);
  for (size_t i = 0; i < sources.size(); ++i) {
    HostMount& mount = wanted->mounts[i];
    if (mount.mode == MountMode::toolchain) {
      const PendingMount* started =
          pending.contains(mount.target) ? &pending.at(mount.target) : nullptr;
      CARREL_CO_TRY(mount,
                    co_await attach_toolchain(mount, &sources[i], &reached, in_force, started));
      continue;
    }
    // An approved path is created if it is missing.
    if (approved != nullptr && is_within(approved->target, mount.target))
      std::erase(sources[i].missing, path_within(approved->target, mount.target));
    mount = located(mount, sources[i]);
    if (wanted->git.config.empty()) wanted->git = sources[i].git.settings;
    const Result<> mounted = co_await apply_mount(mount, &sources[i], &reached);
    // The sandbox must not keep running with part of a change that failed.
    if (!mounted && (reached != in_force->mounts || !pending.empty()))
      end_sandbox_("only some of its mounts could be made");
    CARREL_CO_CHECK(mounted);
    mount = *std::ranges::find(reached, mount.target, &HostMount::target);
  }
  co_return Result<>();
}

MountSet::PendingMount MountSet::start_mount(const HostMount& mount, const MountSource& source) {
  const auto result = std::make_shared<Result<>>();
  return {SideTask(loop_, mount_into(result, machine_, plan_mount(nullptr, mount, source))),
          result};
}

// A new sandbox's toolchains are attached side by side, since widened() lets none overlap another
// mount.
std::map<std::string, MountSet::PendingMount> MountSet::start_toolchains(
    std::span<const HostMount> mounts, std::span<const MountSource> sources,
    const Boundary* in_force) {
  std::map<std::string, PendingMount> pending;
  for (size_t i = 0; i < sources.size() && in_force->mounts.empty(); ++i) {
    if (mounts[i].mode == MountMode::toolchain && !sources[i].is_absent)
      pending.emplace(mounts[i].target, start_mount(located(mounts[i], sources[i]), sources[i]));
  }
  return pending;
}

// A toolchain stays as it was first attached, so that no change on the host ends the sandbox.
Task<Result<HostMount>> MountSet::attach_toolchain(HostMount mount, const MountSource* source,
                                                   std::vector<HostMount>* reached,
                                                   const Boundary* in_force,
                                                   const PendingMount* started) {
  const auto found = std::ranges::find(*reached, mount.target, &HostMount::target);
  if (found != reached->end() && !sources_.at(mount.target).is_absent) co_return *found;
  if (found != reached->end()) reached->erase(found);
  mount = located(mount, *source);
  if (!source->is_absent) {
    const PendingMount mounting = started != nullptr ? *started : start_mount(mount, *source);
    co_await mounting.task.join();
    if (!*mounting.result && (*reached != in_force->mounts || started != nullptr))
      end_sandbox_("only some of its mounts could be made");
    CARREL_CO_CHECK(*mounting.result);
  }
  sources_[mount.target] = *source;
  co_return reached->emplace_back(std::move(mount));
}

Task<Result<>> MountSet::apply_mount(HostMount mount, const MountSource* source,
                                     std::vector<HostMount>* reached) {
  const auto found = std::ranges::find(*reached, mount.target, &HostMount::target);
  HostMount* before = found != reached->end() ? &*found : nullptr;
  const MountSource earlier = before != nullptr ? sources_.at(mount.target) : *source;
  bool replaced = earlier.identity != source->identity;
  if (before != nullptr && before->mode == mount.mode) {
    const auto overlays = overlays_after(before->overlays, mount.overlays);
    replaced = replaced || !overlays;
    mount.overlays = overlays.value_or(mount.overlays);
  }
  hide_what_is_not_cleaned(mount, source->path);
  if (before != nullptr && *before == mount && !replaced &&
      earlier.guarded_identity == source->guarded_identity)
    co_return Result<>();
  // A process whose working directory is in the old folder would see that folder without its
  // guards.
  if (replaced && earlier.is_folder &&
      (!earlier.guarded_identity.empty() || !mount.overlays.empty() ||
       !earlier.git.overlays.empty())) {
    end_sandbox_("the source of a mount was replaced");
    co_return fail(Code::provider_unavailable,
                   concat("the source of the mount at ", quote(mount.target),
                          " was replaced, so the sandbox was ended"),
                   "nothing was run; try again");
  }
  MountPlan plan = plan_mount(replaced ? nullptr : before, mount, *source);
  plan.detach_first = replaced;
  const Result<> mounted = co_await machine_->mount(plan);
  if (!mounted && replaced) end_sandbox_("the source of a mount was replaced");
  CARREL_CO_CHECK(mounted);
  sources_[mount.target] = *source;
  (before != nullptr ? *before : reached->emplace_back()) = std::move(mount);
  co_return Result<>();
}

void MountSet::watch_sources(std::span<const HostMount> mounts, bool even_if_same,
                             const Machine::FolderListener& listener) {
  std::vector<std::string> folders;
  for (const HostMount& mount : mounts)
    std::ranges::move(folders_to_watch(mount, source_of(mount)), std::back_inserter(folders));
  if (folders == watched_folders_ && !even_if_same) return;
  watched_folders_ = std::move(folders);
  machine_->watch_folders(watched_folders_, listener);
}

}  // namespace carrel
