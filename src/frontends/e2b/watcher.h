#pragma once

#include <memory>
#include <optional>
#include <vector>
#include "protocol/file_records.h"
#include "sandbox/sandbox_handle.h"

namespace carrel::frontends::e2b {

// Gathers the changes to a folder until it is destroyed. If they are not taken, it stops reading,
// and fails once the kernel has had to drop one.
class Watcher {
 public:
  Watcher(SandboxHandle& sandbox, const wire::WatchFolder& request);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher();

  // Whether it has come to the point from which it misses nothing.
  bool is_armed() const;
  // Fails only when all earlier changes have been taken.
  Result<std::vector<wire::FileChange>> take();
  // Why it has ended.
  const std::optional<Error>& failure() const;
  const std::shared_ptr<Event>& changed() const;

 private:
  struct State;
  static Task<> follow(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace carrel::frontends::e2b
