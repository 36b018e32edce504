#pragma once

#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include "lib/json/json.h"
#include "sandbox/sandbox_handle.h"

namespace carrel::frontends::e2b {

// A command that keeps running whether or not a client listens. While nobody listens, the latest
// output is kept for the next listener, who is told if earlier output was dropped.
class Process {
 public:
  // Receives the command's output as Connect messages. A listener that falls behind blocks the
  // command, as the reader of a pipe would.
  class Listener {
   public:
    explicit Listener(std::shared_ptr<Process> process);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener();

    std::string take();

   private:
    std::shared_ptr<Process> process_;
    std::list<std::string>::iterator inbox_;
  };

  // `listed` is the process's entry in a listing, without the pid.
  static std::shared_ptr<Process> start(SandboxHandle& sandbox, const Command& command,
                                        json::object listed);
  Process(SandboxHandle& sandbox, const Command& command, json::object listed);

  // Unset until the command's program has started, which may never happen.
  const std::optional<uint32_t>& pid() const { return pid_; }
  const std::optional<Result<Exit>>& ending() const { return ending_; }
  // Whether the command is still running, or a caller may still ask for its result.
  bool is_remembered() const;
  const json::object& listed() const { return listed_; }
  bool has_terminal() const { return has_terminal_; }
  uint32_t call() const { return call_->id(); }
  const std::shared_ptr<Event>& changed() const { return changed_; }

  // Formats Carrel's remarks as output on the command's standard error, or on its terminal.
  std::string remarks_message(const std::vector<std::string>& remarks) const;
  // Returns `all` without the denials that have already been reported in the command's output.
  Denials untold(Denials all) const;

  Task<Result<>> write(std::string bytes);
  Task<Result<>> close_input();
  void resize(TerminalSize size);

 private:
  static Task<> follow(std::shared_ptr<Process> self);
  std::string output_message(wire::Stream stream, std::string_view bytes) const;
  void publish(std::string message);

  std::shared_ptr<Channel> call_;
  json::object listed_;
  bool has_terminal_;
  bool takes_input_;
  std::optional<uint32_t> pid_;
  std::optional<Result<Exit>> ending_;
  Clock::time_point ended_;
  std::list<std::string> inboxes_;
  std::deque<std::string> unheard_;
  size_t unheard_bytes_ = 0;
  bool has_dropped_ = false;
  std::set<std::string> told_denials_;
  std::shared_ptr<Event> changed_;
  Mutex writing_;
};

}  // namespace carrel::frontends::e2b
