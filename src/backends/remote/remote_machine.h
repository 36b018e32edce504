#pragma once

#include <memory>
#include "backends/remote/ssh/ssh_host.h"

namespace carrel::remote {

// A sandbox that carrel-host runs on another machine, controlled through an SshHost connection.
class RemoteMachine final : public Machine {
 public:
  static Task<Result<std::unique_ptr<RemoteMachine>>> start(Loop* loop,
                                                            std::shared_ptr<SshHost> ssh_host,
                                                            const MachineSpec* spec);

  struct Life;
  RemoteMachine(std::shared_ptr<Life> life, Fd stream)
      : life_(std::move(life)), stream_(std::move(stream)) {}
  ~RemoteMachine() override;

  // Sets an action that runs when this object is destroyed, unless keep_disk() was called.
  void unless_kept(Action action) { unless_kept_ = std::move(action); }
  // Sets an action that runs when none of the sandbox's processes is left, or the connection to its
  // host is lost.
  void when_ended(Action action);
  // Returns a function that calls the handler of before_forced_stop(). It may outlive this object.
  StopHandler stop_announcer() const;

  Fd take_stream() override { return std::move(stream_); }
  bool passes_descriptors() const override { return false; }
  std::string disk() const override;
  Task<Result<>> keep_disk() override;
  Task<Result<>> enforce(Limits limits) override;
  Task<Result<>> mount(MountPlan plan) override;
  Task<Result<>> attach(std::string digest, std::string target) override;
  void before_forced_stop(StopHandler handler) override;
  void end() override;
  Task<Result<std::string>> ended() override;

 private:
  static Task<> receive(std::shared_ptr<Life> life);
  static Task<> transmit(std::shared_ptr<Life> life);
  Task<Result<>> ask(wire::HostCall request) const;

  std::shared_ptr<Life> life_;
  Fd stream_;
  Action unless_kept_;
};

// The two parts of a remote disk's name, "HOST_ID:NAME".
struct DiskName {
  std::string host_id;
  std::string name;
};
// `host_id` is empty for a disk of the local provider.
DiskName split_disk_name(std::string_view disk);

}  // namespace carrel::remote
