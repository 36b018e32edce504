#pragma once

#include <memory>
#include <string>
#include <vector>
#include "ipc/link.h"

namespace carrel::remote {

// A byte stream to `sh` on another machine. The other end of the stream belongs to the *carrier*:
// the process, such as ssh, or the task that relays the bytes.
class Shell : public std::enable_shared_from_this<Shell> {
 public:
  struct ExitInfo {
    // The carrier's exit status, as a shell reports it.
    int status = 0;
    // The end of what the carrier and the remote shell wrote to standard error.
    std::string said;

    // Returns ": " and the last few lines of `said`, or an empty string if there are none.
    std::string reason() const;
  };

  // Starts a local program as the carrier.
  static Result<std::shared_ptr<Shell>> run(Loop& loop, const std::vector<std::string>& argv,
                                            const std::vector<std::string>& variables);
  Shell(Loop& loop, Fd stream);

  // Returns the rest of the next line that starts with `mark`. Earlier lines are skipped, since a
  // login may print anything.
  Task<Result<std::string>> next_word(std::string mark, Clock::duration patience);
  Task<Result<>> send(std::string_view bytes);
  // Makes next_word() and send() fail once `cancellation` fires.
  void interrupt_on(Cancellation* cancellation);
  // Forces the carrier to end once `cancellation` fires.
  void dismiss_on(Cancellation* cancellation);
  Fd take_stream() { return stream_.release(); }

  // Returns once the carrier has ended. After `patience`, the carrier is forced to end.
  Task<ExitInfo> wait(Clock::duration patience);
  Task<ExitInfo> end();

  // Only the carrier uses dismissal(), complain() and finish().
  Cancellation* dismissal() { return &dismissal_; }
  void complain(std::string_view words);
  void finish(int status);

 private:
  Loop& loop_;
  WatchedFd stream_;
  // A duplicate of the stream's socket, which stays here after take_stream().
  Fd spare_;
  Cancellation dismissal_;
  ExitInfo exit_info_;
  bool is_gone_ = false;
  Event changed_;
};

inline constexpr auto kLongestStall = std::chrono::seconds(30);

}  // namespace carrel::remote
