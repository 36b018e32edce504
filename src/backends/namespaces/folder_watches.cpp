#include "backends/namespaces/folder_watches.h"

#include <sys/inotify.h>

#include "backends/namespaces/inotify.h"

namespace carrel::local {
namespace {

using Wanted = std::vector<std::pair<const void*, std::vector<std::string>>>;

std::multimap<int, const void*> watch_only(int events, Wanted wanted,
                                           const std::multimap<int, const void*>& before) {
  // One large project must not leave nothing for the others.
  std::ranges::sort(wanted, {}, [](const auto& each) { return each.second.size(); });
  uint64_t left = share_of_inotify_watches();
  std::multimap<int, const void*> owners;
  for (const auto& [owner, folders] : wanted) {
    for (size_t i = 0; i < folders.size() && left > 0; ++i) {
      const int watch = ::inotify_add_watch(events, folders[i].c_str(),
                                            IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE | IN_ONLYDIR);
      if (watch < 0) continue;
      if (!owners.contains(watch)) --left;
      owners.emplace(watch, owner);
    }
  }
  for (const auto& [watch, owner] : before) {
    if (!owners.contains(watch)) ::inotify_rm_watch(events, watch);
  }
  return owners;
}

}  // namespace

void FolderWatches::set(const void* owner, std::vector<std::string> folders,
                        Machine::FolderListener listener) {
  if (!folders.empty()) {
    watches_[owner] = {std::move(folders), std::move(listener)};
  } else if (watches_.erase(owner) == 0) {
    return;
  }
  is_stale_ = true;
  if (!std::exchange(is_updating_, true)) loop_.spawn(update());
}

Task<> FolderWatches::update() {
  while (std::exchange(is_stale_, false)) {
    if (!events_) {
      Fd made(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
      if (!made) break;
      events_ = std::make_shared<WatchedFd>(loop_, std::move(made));
      loop_.spawn(read_events(events_));
    }
    Wanted wanted;
    std::vector<Machine::FolderListener> newcomers;
    for (auto& [owner, watch] : watches_) {
      wanted.emplace_back(owner, watch.folders);
      if (std::exchange(watch.is_new, false)) newcomers.push_back(watch.listener);
    }
    const auto job = [&] { return watch_only(events_->get(), std::move(wanted), owners_); };
    owners_ = co_await worker_.run(job);
    // An entry may have been made before its folder was watched.
    for (const Machine::FolderListener& listener : newcomers) listener("", false);
  }
  if (watches_.empty() && events_) {
    // Closing it waits for the kernel.
    worker_.post([closed = std::exchange(events_, nullptr)->release()] {});
    owners_.clear();
  }
  is_updating_ = false;
}

Task<> FolderWatches::read_events(std::shared_ptr<WatchedFd> events) {
  while (events == events_) {
    const bool has_read =
        read_inotify_events(events->get(), [&](int watch, uint32_t mask, std::string_view name) {
          const bool has_lost_events = (mask & IN_Q_OVERFLOW) != 0;
          if (name.empty() && !has_lost_events) return;
          const auto [first, last] = has_lost_events ? std::pair(owners_.begin(), owners_.end())
                                                     : owners_.equal_range(watch);
          for (auto each = first; each != last; ++each) {
            if (const auto found = watches_.find(each->second); found != watches_.end())
              found->second.listener(name, has_lost_events || (mask & IN_ISDIR) != 0);
          }
        });
    if (has_read) {
      co_await loop_.yield();
    } else {
      co_await events->readable();
    }
  }
}

}  // namespace carrel::local
