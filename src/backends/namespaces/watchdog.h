#pragma once

#include <memory>

#include "backends/interface/runtime.h"
#include "backends/namespaces/disk_guard.h"
#include "backends/namespaces/memory_guard.h"
#include "backends/namespaces/process_guard.h"

namespace carrel::local {

// Looks at the machine's memory, disk and processes while sandboxes are in use, the more often the
// less is left, and kills the processes that the guards name.
class Watchdog {
 public:
  struct Subject {
    // `guest` is zero before the sandbox has started, and after it has ended.
    WatchedSandbox sandbox;
    Kills kills;
    // It may write no large file.
    bool is_restricted = false;

    void apply_restriction() const;
  };

  Watchdog(Loop& loop, std::string folder)
      : loop_(loop), changed_(loop), disk_(std::move(folder)), worker_(loop) {}

  // Watches the subject for as long as someone else holds it.
  void watch(const std::shared_ptr<Subject>& subject);
  Task<> close();
  bool is_restricted(const std::string& tenant) const {
    return restricted_tenants_.contains(tenant);
  }

 private:
  bool restricts(const WatchedSandbox& sandbox) const;
  Task<> run();
  Task<Clock::duration> inspect();

  Loop& loop_;
  Event changed_;
  std::vector<std::weak_ptr<Subject>> subjects_;
  std::optional<SideTask> running_;
  std::set<std::string> restricted_disks_;
  std::set<std::string> restricted_tenants_;
  bool is_idle_ = false;
  bool is_closing_ = false;
  // Use the guards only on `worker_`.
  MemoryGuard memory_;
  DiskGuard disk_;
  ProcessGuard processes_;
  Worker worker_;
};

}  // namespace carrel::local
