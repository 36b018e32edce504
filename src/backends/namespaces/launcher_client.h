#pragma once

#include "ipc/link.h"
#include "protocol/launcher_calls.h"

namespace carrel::local {

// The connection to one launcher process, which this class starts and reaps.
class LauncherClient {
 public:
  static Result<std::shared_ptr<LauncherClient>> start(Loop& loop, Worker& worker,
                                                       const std::string& folder, int lock);
  explicit LauncherClient(Loop& loop) : changed_(loop) {}

  std::shared_ptr<Channel> call(const wire::LauncherCall& request, Fd descriptor = {});
  Task<Result<std::string>> ask(wire::LauncherCall request);

  bool alive() const { return !link_->ended(); }
  void stop() { link_->end("the daemon is stopping"); }
  // Returns when the launcher and all its sandboxes have ended.
  Task<> gone();

 private:
  static Task<> reap(std::shared_ptr<LauncherClient> self, Worker* worker);

  pid_t pid_ = 0;
  std::shared_ptr<Link> link_;
  Event changed_;
  bool gone_ = false;
};

}  // namespace carrel::local
