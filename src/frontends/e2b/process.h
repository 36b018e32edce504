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

// A command that goes on whether or not anyone listens. Of what it prints while nobody does, the
// last part waits for the next listener, who is told if there was more.
class Process {
 public:
  // While it lives, it gets the output as the Connect protocol's messages. One that falls behind
  // holds up the command, as the reader of a pipe would.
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

  // `listed` is its entry in a listing, less the id.
  static std::shared_ptr<Process> start(SandboxHandle& sandbox, const Command& command,
                                        json::object listed);
  Process(SandboxHandle& sandbox, const Command& command, json::object listed);

  // Unset until it has reached its program, which it may never.
  const std::optional<uint32_t>& pid() const { return pid_; }
  const std::optional<Result<Exit>>& ending() const { return ending_; }
  // Whether it runs, or a caller may still come for its result.
  bool is_remembered() const;
  const json::object& listed() const { return listed_; }
  bool has_terminal() const { return has_terminal_; }
  uint32_t call() const { return call_->id(); }
  const std::shared_ptr<Event>& changed() const { return changed_; }

  // Carrel's own lines, where its errors go.
  std::string remarks_message(const std::vector<std::string>& remarks) const;
  // Those of its exit that have not been among its output.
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
