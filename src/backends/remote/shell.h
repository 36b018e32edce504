#pragma once

#include <memory>
#include <string>
#include <vector>
#include "ipc/link.h"

namespace carrel::remote {

// A byte stream to `sh` on another machine. Its *carrier*, a process or a task, has the other end.
class Shell : public std::enable_shared_from_this<Shell> {
 public:
  struct ExitInfo {
    // The carrier's, as a shell gives it.
    int status = 0;
    // The last that it and the far end wrote on standard error.
    std::string said;

    // ": " and its last few lines, or nothing.
    std::string reason() const;
  };

  // With a program of this machine's as its carrier.
  static Result<std::shared_ptr<Shell>> run(Loop& loop, const std::vector<std::string>& argv,
                                            const std::vector<std::string>& variables);
  Shell(Loop& loop, Fd stream);

  // What follows the mark on the next line that has it. A login may print anything before that.
  Task<Result<std::string>> next_word(std::string mark, Clock::duration patience);
  Task<Result<>> send(std::string_view bytes);
  // Makes those two fail.
  void interrupt_on(Cancellation* cancellation);
  Fd take_stream() { return stream_.release(); }

  // Returns once the carrier has gone, which it is made to when `patience` is up.
  Task<ExitInfo> wait(Clock::duration patience);
  Task<ExitInfo> end();

  // The rest is for the carrier.
  Cancellation* dismissal() { return &dismissal_; }
  void complain(std::string_view words);
  void finish(int status);

 private:
  Loop& loop_;
  WatchedFd stream_;
  // The same socket, which we keep after the stream is taken.
  Fd spare_;
  Cancellation dismissal_;
  ExitInfo exit_info_;
  bool is_gone_ = false;
  Event changed_;
};

inline constexpr auto kLongestStall = std::chrono::seconds(30);

}  // namespace carrel::remote
