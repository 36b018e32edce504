#pragma once

#include <memory>
#include <optional>
#include <vector>
#include "protocol/file_records.h"
#include "sandbox/sandbox_handle.h"

namespace carrel::frontends::e2b {

// Collects the changes to a folder until it is destroyed. If nobody takes the changes, the watcher
// stops reading, and fails once the kernel has had to drop one.
class Watcher {
 public:
  Watcher(SandboxHandle& sandbox, const wire::WatchFolder& request);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher();

  // Whether the watch is in place, so that no later change is missed.
  bool is_armed() const;
  // Fails only when all earlier changes have been taken.
  Result<std::vector<wire::FileChange>> take();
  // The error that ended the watch, if it has ended.
  const std::optional<Error>& failure() const;
  const std::shared_ptr<Event>& changed() const;

 private:
  struct State;
  static Task<> follow(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace carrel::frontends::e2b
