#pragma once

#include <memory>
#include <set>
#include <string>
#include "backends/interface/runtime.h"
#include "backends/remote/shell.h"
#include "protocol/host_calls.h"

namespace carrel::remote {

// A connection to carrel-host on another machine. One connection carries all of this install's
// sandboxes on that machine.
class SshHost {
 public:
  struct Options {
    // The machine's name in the log.
    std::string place;
    wire::IdentifySshHost identity;
    // The daemon's own folder of bundles.
    std::string bundles;
    bool is_paced = false;
  };
  // `shell` must already be running carrel-host.
  static Task<Result<std::shared_ptr<SshHost>>> open(Loop* loop, std::shared_ptr<Shell> shell,
                                                     Options options, Cancellation* cancellation);
  SshHost(Loop& loop, std::shared_ptr<Shell> shell, std::string bundles);

  const std::string& id() const { return id_; }
  bool alive() const { return !link_->ended(); }
  Task<Result<>> claim_state_folder(std::vector<std::string> disks, size_t pool_size);

  std::shared_ptr<Channel> call(const wire::HostCall& request) {
    return link_->open(wire::encode(request));
  }
  Task<Result<std::string>> ask(wire::HostCall request);
  // Does nothing if the host already has the bundle.
  Task<Result<>> send_bundle(std::string folder);

  void check_heartbeat() { link_->check_heartbeat(); }
  void end(const std::string& cause) { link_->end(cause); }
  // Ends the connection, and returns once the shell's carrier has ended.
  Task<> close(std::string cause);

 private:
  Loop& loop_;
  std::shared_ptr<Shell> shell_;
  std::string own_bundles_;
  std::shared_ptr<Link> link_;
  std::shared_ptr<Channel> keep_alive_;
  std::string id_;
  std::set<std::string> bundles_;
  std::map<std::string, Mutex> sending_;
};

}  // namespace carrel::remote
