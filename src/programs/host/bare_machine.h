#pragma once

#include <memory>
#include "backends/interface/runtime.h"
#include "lib/async/child.h"

namespace carrel::host {

// Moves this thread, and so the processes that it starts, to a network that has only loopback.
Result<> leave_machine_network();

// A whole rented machine, used as one conversation's sandbox. The sandbox's files are the machine's
// own.
class BareMachine final : public Machine {
 public:
  // `bundles` is the folder that holds the unpacked bundles, with a trailing slash.
  static Task<Result<std::unique_ptr<Machine>>> start(Loop* loop, std::string name,
                                                      std::string bundles,
                                                      std::vector<BundleMount> wanted);
  BareMachine(Loop& loop, std::string name, std::string bundles, pid_t guest, Fd stream);

  Fd take_stream() override { return std::move(stream_); }
  bool passes_descriptors() const override { return false; }
  std::string disk() const override { return name_; }
  Task<Result<>> keep_disk() override { co_return Result<>(); }
  Task<Result<>> enforce(Limits limits) override;
  Task<Result<>> mount(MountPlan plan) override;
  Task<Result<>> attach(std::string digest, std::string target) override;
  void end() override { guest_.kill(); }
  // Call this once.
  Task<Result<std::string>> ended() override;

 private:
  Loop& loop_;
  std::string name_;
  std::string bundles_;
  Child guest_;
  Fd stream_;
};

}  // namespace carrel::host
