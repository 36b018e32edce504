#pragma once

#include <deque>

#include "ipc/link.h"
#include "lib/json/line_reader.h"
#include "model/environment/command.h"
#include "model/text/stderr_tail.h"

namespace carrel::cells {

// The call that runs interpreter/driver.py in a sandbox. The driver runs one Jupyter kernel, and is
// no more trusted than any other program there. The driver speaks lines of JSON on its standard
// streams. So the daemon needs no ZeroMQ, and a kernel's denials, limits and end are those of any
// command.
class Kernel : public std::enable_shared_from_this<Kernel> {
 public:
  struct Hooks {
    // Is told how many bytes the current request has given so far, and how many of them are new.
    std::function<Task<>(size_t total, size_t more)> admit;
    // Whether the sandbox's processes stand still, so that no interrupt can take effect.
    std::function<bool()> is_frozen;
    std::function<void(const Kernel&)> on_end;
  };

  // `bundle` is the folder of the interpreter's bundle, or empty. A warm kernel starts at once, and
  // imports pandas and matplotlib.
  static std::shared_ptr<Kernel> start(Loop& loop, Link& link, Command command,
                                       const std::string& language, const std::string& bundle,
                                       bool is_warm);
  Kernel(Loop& loop, std::shared_ptr<Channel> call)
      : loop_(loop), call_(std::move(call)), changed_(loop) {}

  // The kernel is busy from now until the driver's message "done".
  void request(const json::object& message);
  std::optional<json::object> take_message();
  // Kills the kernel if its cell has not ended a few seconds later.
  void interrupt();
  // Like interrupt(), and drops the rest of that cell's messages.
  void abandon();
  // `cause` completes "because". It is empty if the caller asked for the end.
  void end(std::string cause);

  bool is_busy() const { return is_busy_ && !ended_because_; }
  bool is_abandoned() const { return is_abandoned_ || ended_because_; }
  const std::optional<std::string>& ended_because() const { return ended_because_; }
  uint32_t channel() const { return call_->id(); }
  // Notified of each message, and of the end.
  Event& changed() { return changed_; }
  Loop& loop() const { return loop_; }

  Hooks hooks;
  bool has_run_cells = false;

 private:
  static Task<> read(std::shared_ptr<Kernel> self);
  static Task<> write(std::shared_ptr<Kernel> self, std::string line);
  Task<> take_output(const wire::Frame* frame);
  std::string cause_of(const Result<Exit>& exit) const;
  void await_interrupt();

  Loop& loop_;
  std::shared_ptr<Channel> call_;
  Event changed_;
  Mutex writing_{loop_};
  LineReader lines_;
  StderrTail complaints_;
  std::deque<json::object> messages_;
  size_t received_ = 0;
  size_t values_ = 0;
  std::optional<Timer> kill_timer_;
  std::optional<std::string> ended_because_;
  bool is_busy_ = false;
  bool is_abandoned_ = false;
};

}  // namespace carrel::cells
