#include "backends/namespaces/source_watches.h"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>

#include "backends/namespaces/inotify.h"
#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::local {
namespace {

constexpr size_t kMostWatchedSources = 4;
constexpr auto kLongestUnused = std::chrono::minutes(10);
constexpr auto kLongestUnusedWhenFull = std::chrono::seconds(30);
constexpr auto kLongestWaitForWalk = std::chrono::milliseconds(200);
constexpr uint32_t kChanges =
    IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR | IN_DONT_FOLLOW;

// A network file system does not report what other machines do.
bool reports_all_changes(const std::string& folder) {
  constexpr auto kLocal = std::to_array<int64_t>(
      {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC});
  struct statfs status{};
  return ::statfs(folder.c_str(), &status) == 0 && std::ranges::count(kLocal, status.f_type) > 0;
}

struct WatchedTree {
  Fd events;
  // By watch descriptor.
  std::map<int, std::string> folders;
  bool has_hard_links = false;
};

std::optional<WatchedTree> watch_tree(const std::string& top) {
  if (!reports_all_changes(top)) return std::nullopt;
  WatchedTree tree{Fd(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC))};
  std::vector<ino_t> files;
  uint64_t left = share_of_inotify_watches() / kMostWatchedSources;
  for (std::vector<std::string> ahead{top}; !ahead.empty();) {
    const std::string folder = std::move(ahead.back());
    ahead.pop_back();
    const int watch = ::inotify_add_watch(tree.events.get(), folder.c_str(), kChanges);
    if (left-- == 0 || (watch < 0 && errno != ENOENT)) return std::nullopt;
    tree.folders[watch] = folder;
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(folder.c_str()), ::closedir);
    while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
      const std::string_view name = entry->d_name;
      if (entry->d_type == DT_UNKNOWN) return std::nullopt;
      if (entry->d_type == DT_REG) files.push_back(entry->d_ino);
      if (entry->d_type == DT_DIR && name != "." && name != "..")
        ahead.push_back(concat(folder, "/", name));
    }
  }
  std::ranges::sort(files);
  tree.has_hard_links = std::ranges::adjacent_find(files) != files.end();
  return tree;
}

bool has_other_names(const std::string& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 1;
}

}  // namespace

struct SourceWatches::Watch {
  Event walked;
  bool is_walking = false;
  // Empty during a walk, and after one that failed.
  std::optional<WatchedTree> tree;
  // The last walk found hard links or took long, so there is no point in waiting for the next.
  bool is_not_awaited = false;
  Clock::time_point awaited_until;
  uint64_t version = 0;
  Clock::time_point used;
};

void SourceWatches::walk(std::shared_ptr<Watch> watch, const std::string& source) {
  watch->is_walking = true;
  watch->version = ++last_version_;
  watch->awaited_until = Clock::now() + kLongestWaitForWalk;
  auto tree = std::make_shared<std::optional<WatchedTree>>(std::exchange(watch->tree, {}));
  worker_.post([this, watch = std::move(watch), tree = std::move(tree), source] {
    // Closing the earlier descriptor waits for the kernel, so that comes last.
    const std::optional<WatchedTree> earlier = std::exchange(*tree, watch_tree(source));
    loop_.post([watch, tree] {
      watch->tree = std::move(*tree);
      watch->is_walking = false;
      watch->is_not_awaited =
          !watch->tree || watch->tree->has_hard_links || Clock::now() > watch->awaited_until;
      watch->walked.notify();
    });
  });
}

std::shared_ptr<SourceWatches::Watch> SourceWatches::current_watch_of(const std::string& source) {
  const bool is_full = watches_.size() >= kMostWatchedSources && !watches_.contains(source);
  std::erase_if(watches_, [&](const auto& each) {
    return Clock::now() - each.second->used > (is_full ? kLongestUnusedWhenFull : kLongestUnused);
  });
  const bool is_new = !watches_.contains(source);
  if (is_new && watches_.size() >= kMostWatchedSources) return nullptr;
  if (is_new) watches_[source] = std::make_shared<Watch>(Event(loop_));
  const std::shared_ptr<Watch> watch = watches_[source];
  watch->used = Clock::now();
  bool needs_walk = is_new;
  const auto take = [&](int descriptor, uint32_t mask, std::string_view name) {
    const std::string path = concat(watch->tree->folders[descriptor], "/", name);
    // A new folder has no watch yet, and the source itself may have been replaced. Only a walk
    // tells whether a file's other names are in the source.
    needs_walk = needs_walk || (mask & (IN_ISDIR | IN_Q_OVERFLOW | IN_IGNORED)) != 0 ||
                 ((mask & (IN_CREATE | IN_MOVED_TO)) != 0 && !watch->tree->has_hard_links &&
                  has_other_names(path));
    // Each `git status` makes this file and removes it. The launcher checks it by itself.
    if (path != source + "/.git/index.lock") watch->version = ++last_version_;
  };
  while (!needs_walk && watch->tree && read_inotify_events(watch->tree->events.get(), take)) {
  }
  if (needs_walk) walk(watch, source);
  return watch;
}

uint64_t SourceWatches::version_of(const std::string& source) {
  const std::shared_ptr<Watch> watch = current_watch_of(source);
  return watch && watch->tree ? watch->version : 0;
}

Task<bool> SourceWatches::may_have_hard_links(std::string source) {
  const std::shared_ptr<Watch> watch = current_watch_of(source);
  if (watch && watch->is_walking && !watch->is_not_awaited)
    co_await watch->walked.wait_until(watch->awaited_until);
  co_return !watch || !watch->tree || watch->tree->has_hard_links;
}

}  // namespace carrel::local
