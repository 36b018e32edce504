#include "backends/namespaces/source_watches.h"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/statfs.h>

#include <atomic>

#include "backends/namespaces/inotify.h"
#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::local {
namespace {

constexpr size_t kMostWatchedSources = 4;
constexpr auto kLongestUnused = std::chrono::minutes(10);
constexpr uint32_t kChanges =
    IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR | IN_DONT_FOLLOW;

// A network file system does not report what other machines do.
bool reports_all_changes(const std::string& folder) {
  constexpr auto kLocal = std::to_array<int64_t>(
      {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC});
  struct statfs status{};
  return ::statfs(folder.c_str(), &status) == 0 && std::ranges::count(kLocal, status.f_type) > 0;
}

bool watch_tree(const Fd& events, const std::string& top) {
  uint64_t left = share_of_inotify_watches() / kMostWatchedSources;
  for (std::vector<std::string> ahead{top}; !ahead.empty();) {
    const std::string folder = std::move(ahead.back());
    ahead.pop_back();
    if (left-- == 0 ||
        (::inotify_add_watch(events.get(), folder.c_str(), kChanges) < 0 && errno != ENOENT))
      return false;
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(folder.c_str()), ::closedir);
    while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
      const std::string_view name = entry->d_name;
      if (entry->d_type == DT_UNKNOWN) return false;
      if (entry->d_type == DT_DIR && name != "." && name != "..")
        ahead.push_back(concat(folder, "/", name));
    }
  }
  return true;
}

}  // namespace

struct SourceWatches::Watch {
  enum class State : uint8_t { walking, whole, failed };

  // The worker owns `events` while the state is `walking`.
  std::atomic<State> state = State::walking;
  Fd events;
  // The watch descriptor of the source's .git.
  int git_folder = -1;
  uint64_t version = 0;
  Clock::time_point used;
};

uint64_t SourceWatches::version_of(const std::string& source) {
  const auto walk = [&](std::shared_ptr<Watch> watch) {
    watch->state = Watch::State::walking;
    watch->version = ++last_version_;
    worker_.post([watch = std::move(watch), source] {
      watch->events.reset(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
      const bool is_whole = reports_all_changes(source) && watch_tree(watch->events, source);
      watch->git_folder =
          ::inotify_add_watch(watch->events.get(), (source + "/.git").c_str(), kChanges);
      if (!is_whole) watch->events.reset();
      watch->state = is_whole ? Watch::State::whole : Watch::State::failed;
    });
    return 0;
  };
  std::erase_if(watches_,
                [](const auto& each) { return Clock::now() - each.second->used > kLongestUnused; });
  const bool is_new = !watches_.contains(source);
  if (is_new && watches_.size() >= kMostWatchedSources) return 0;
  const std::shared_ptr<Watch> watch =
      is_new ? watches_[source] = std::make_shared<Watch>() : watches_[source];
  watch->used = Clock::now();
  if (is_new) return walk(watch);
  if (watch->state != Watch::State::whole) return 0;
  bool needs_walk = false;
  const auto take = [&](int folder, uint32_t mask, std::string_view name) {
    // A new folder has no watch yet, and the source itself may have been replaced.
    needs_walk = needs_walk || (mask & (IN_ISDIR | IN_Q_OVERFLOW | IN_IGNORED)) != 0;
    // Each `git status` makes this file and removes it. The launcher checks it by itself.
    if (folder != watch->git_folder || name != "index.lock") watch->version = ++last_version_;
  };
  while (!needs_walk && read_inotify_events(watch->events.get(), take)) {
  }
  return needs_walk ? walk(watch) : watch->version;
}

}  // namespace carrel::local
