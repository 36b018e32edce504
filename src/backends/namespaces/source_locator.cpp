#include "backends/namespaces/source_locator.h"

#include "backends/namespaces/mount_sources.h"
#include "lib/base/files.h"
#include "model/plan/machine.h"

namespace carrel::local {

SourceLocator::SourceLocator(Loop& loop, const std::string& folder, SourceWatches& watches)
    : loop_(loop),
      state_folder_(parent_of(folder)),
      watches_(watches),
      surveys_(loop, folder),
      npm_indexes_(loop, folder),
      same_sources_(loop) {}

Task<Result<std::vector<MountSource>>> SourceLocator::locate_on(Worker* thread,
                                                                const Boundary* boundary,
                                                                bool is_attached) {
  const auto job = [&] { return locate_sources(*boundary, state_folder_); };
  CARREL_CO_TRY(std::vector<MountSource> sources, co_await thread->run(job));
  std::vector<std::string> taken;
  taken.reserve(boundary->mounts.size());
  for (const HostMount& mount : boundary->mounts) taken.push_back(mount.target);
  for (size_t i = 0; i < sources.size(); ++i) {
    MountSource& source = sources[i];
    if (source.is_folder && boundary->mounts[i].is_npm_cache) {
      source.vetted_layer = NpmIndexes::layer_of(source.path);
      if (!is_attached) co_await npm_indexes_.refresh(source.path, thread);
    }
    if (!source.is_folder || source.refusal || boundary->mounts[i].mode == MountMode::toolchain)
      continue;
    HostMount mount = boundary->mounts[i];
    mount.source = source.path;
    // A running sandbox keeps its overlays as they were made.
    if (::geteuid() != 0 && mount.mode == MountMode::review && !source.has_foreign_files &&
        !is_attached)
      source.has_foreign_files = co_await foreign_scans_.has_foreign_files(source.path);
    if (mount.mode == MountMode::review)
      source.has_hard_links = co_await watches_.may_have_hard_links(source.path);
    CARREL_CO_TRY(source.git, co_await surveys_.find(mount, is_attached, thread));
    std::ranges::copy(source.git.warnings, std::back_inserter(source.warnings));
    const HostMount guarded = located(mount, source);
    std::erase_if(source.git.overlays, [&](const OverlayMount& overlay) {
      const auto hides_it = [&](const Guard& guard) {
        return guard.hides && is_within(overlay.source, resolve_against(source.path, guard.path));
      };
      if (is_within(overlay.target, mount.target))
        return std::ranges::any_of(guarded.guards, hides_it);
      // A git folder outside the source may be there already, through another mount.
      const auto overlaps = [&](const std::string& other) {
        return is_within(overlay.target, other) || is_within(other, overlay.target);
      };
      const bool is_there = std::ranges::any_of(taken, overlaps);
      taken.push_back(overlay.target);
      return is_there;
    });
  }
  co_return sources;
}

Task<Result<std::vector<MountSource>>> SourceLocator::locate(const Boundary* boundary,
                                                             bool is_attached) {
  constexpr size_t kMostIdleThreads = 4;
  if (boundary->mounts.empty()) co_return std::vector<MountSource>();
  std::string sources;
  for (const HostMount& mount : boundary->mounts) sources += mount.source + '\0';
  const KeyedMutex::Lock lock = co_await same_sources_.lock(std::move(sources));

  if (idle_threads_.empty()) idle_threads_.push_back(std::make_unique<Worker>(loop_));
  std::unique_ptr<Worker> thread = std::move(idle_threads_.back());
  idle_threads_.pop_back();
  auto found = co_await locate_on(thread.get(), boundary, is_attached);
  if (idle_threads_.size() < kMostIdleThreads) idle_threads_.push_back(std::move(thread));
  co_return found;
}

}  // namespace carrel::local
