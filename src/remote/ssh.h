#pragma once

#include <memory>
#include <string>
#include "core/providers.h"
#include "loop/child.h"
#include "loop/link.h"

namespace carrel::remote {

// One run of the system's ssh, at whose far end is carrel-host.
class Ssh : public std::enable_shared_from_this<Ssh> {
 public:
  // Puts our programs there if they are missing. Returns once the stream is that of the host.
  static Task<Result<std::shared_ptr<Ssh>>> connect(Loop* loop, ProviderSettings settings,
                                                    std::string install,
                                                    Cancellation* cancellation);
  Ssh(Loop& loop, pid_t pid, Fd stream, Fd complaints);

  Fd take_stream() { return stream_.release(); }
  // Returns the last that it and the far end wrote on standard error, once it has gone.
  Task<std::string> end();

 private:
  struct Programs;

  static Task<> watch(std::shared_ptr<Ssh> self);
  Task<Result<>> set_up(const Programs* programs, std::string mark);
  // What follows the mark on the next line that has it. A login may print anything before that.
  Task<Result<std::string>> next_word(std::string mark);
  Task<Result<>> send(std::string_view bytes);

  Loop& loop_;
  Child process_;
  WatchedFd stream_;
  WatchedFd complaints_;
  std::string last_words_;

  bool is_gone_ = false;
  Event changed_;
};

}  // namespace carrel::remote
