#include "backends/namespaces/source_locator.h"

#include "backends/namespaces/mount_sources.h"

namespace carrel::local {

Task<Result<std::vector<MountSource>>> SourceLocator::locate(const Boundary* boundary,
                                                             std::string state_folder) {
  constexpr size_t kMostIdleThreads = 4;
  if (boundary->mounts.empty()) co_return std::vector<MountSource>();
  std::string sources;
  for (const HostMount& mount : boundary->mounts) sources += mount.source + '\0';
  const KeyedMutex::Lock lock = co_await same_sources_.lock(std::move(sources));

  if (idle_threads_.empty()) idle_threads_.push_back(std::make_unique<Worker>(loop_));
  std::unique_ptr<Worker> thread = std::move(idle_threads_.back());
  idle_threads_.pop_back();
  const auto job = [&] { return locate_sources(*boundary, state_folder); };
  auto located = co_await thread->run(job);
  if (idle_threads_.size() < kMostIdleThreads) idle_threads_.push_back(std::move(thread));
  co_return located;
}

}  // namespace carrel::local
