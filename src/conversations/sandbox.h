#pragma once

#include <memory>

#include "core/command.h"
#include "loop/link.h"
#include "providers/provider.h"
#include "wire/guest_calls.h"

namespace carrel {

// A running guest, on any provider. Only Conversations makes these.
class Sandbox {
 public:
  Sandbox(Loop& loop, std::shared_ptr<Machine> machine, std::shared_ptr<Link> link,
          int64_t generation);
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  // `allow_handoff` says that the caller can take over a pipe.
  std::shared_ptr<Channel> execute(Command command, bool allow_handoff);
  std::shared_ptr<Channel> call(const wire::GuestCall& request);

  bool alive() const { return !link_->ended(); }
  int64_t generation() const { return generation_; }
  std::string disk() const { return machine_->disk(); }
  const Environment& environment() const { return *environment_; }

  // Held from the reading of a file to its writing, so that edits made at once all take effect.
  Mutex& edits() { return edits_; }

 private:
  friend class Conversations;
  static Task<Result<std::unique_ptr<Sandbox>>> connect(Loop* loop,
                                                        std::shared_ptr<Machine> machine,
                                                        int64_t generation);
  Task<Result<>> adopt(std::shared_ptr<const Environment> environment);
  Task<> end(std::string cause);

  Loop& loop_;
  std::shared_ptr<Machine> machine_;
  std::shared_ptr<Link> link_;
  int64_t generation_;
  std::shared_ptr<const Environment> environment_;
  bool limits_in_doubt_ = false;
  Mutex edits_;
};

// Reads a call's frames to the end, passing output to `on_output`, which may make the call wait.
using OutputHandler = std::function<Task<>(wire::Frame& frame)>;
Task<Result<Exit>> follow(std::shared_ptr<Channel> call, OutputHandler on_output);

// A file call that reports no error has still failed if its process was killed.
Result<> check_file_call(const Result<Exit>& exit);

}  // namespace carrel
