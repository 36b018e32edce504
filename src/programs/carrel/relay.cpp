#include "programs/carrel/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <array>
#include <csignal>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/text/terminal_filter.h"
#include "programs/carrel/terminal.h"
#include "protocol/codec.h"

namespace carrel::cli {
namespace {

using wire::Kind;

constexpr size_t kLargestSplice = size_t{1} << 20U;

bool is_pipe(int fd) {
  struct stat status{};
  return ::fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);
}

// Our standard output or standard error, together with the sandbox's pipe for that stream once the
// guest has handed the pipe over.
class Output {
 public:
  explicit Output(int fd) : fd_(fd) {}
  int source() const { return source_.get(); }

  Result<> write(std::string_view bytes) {
    used_ = true;
    within_line_ = !bytes.ends_with('\n');
    if (!is_terminal_) is_terminal_ = ::isatty(fd_) != 0;
    return *is_terminal_ ? write_output(fd_, screen_.pass(bytes)) : write_output(fd_, bytes);
  }
  // What undoes the modes that a program has left the terminal in.
  std::string terminal_reset() const { return screen_.modes().leaving(); }
  bool used() const { return used_; }
  bool within_line() const { return within_line_; }

  Result<> take_over(Fd pipe) {
    if (!is_pipe(pipe.get()))
      return fail(Code::protocol_error, "the sandbox handed over something that is no pipe");
    source_ = std::move(pipe);
    // Splice only into a pipe: splice moves a file's offset without the lock that other writers
    // rely on. Never splice standard error, because we need to see its last byte.
    can_splice_ = fd_ == STDOUT_FILENO && is_pipe(fd_);
    if (can_splice_) ::fcntl(fd_, F_SETPIPE_SZ, kLargestSplice);
    return {};
  }

  // Returns how many bytes were moved; zero if the pipe is empty.
  Result<size_t> move_some(size_t most) {
    if (can_splice_) {
      const ssize_t count = ::splice(source_.get(), nullptr, fd_, nullptr, most, SPLICE_F_NONBLOCK);
      if (count > 0) return static_cast<size_t>(count);
      pollfd destination{.fd = fd_, .events = POLLOUT, .revents = 0};
      if (count < 0 && errno == EAGAIN && waiting() > 0 && ::poll(&destination, 1, -1) > 0)
        return move_some(most);
    }
    // Fall back to read and write, which also detect and report whatever made splice fail.
    const size_t size = std::min(most, wire::kLargestData);
    std::array<char, wire::kLargestData> buffer;
    const ssize_t count = ::read(source_.get(), buffer.data(), size);
    if (count < 0 && errno != EAGAIN && errno != EINTR)
      return fail_errno("read the command's output");
    if (count == 0) source_.reset();
    if (count <= 0) return 0;
    CARREL_CHECK(write({buffer.data(), static_cast<size_t>(count)}));
    return static_cast<size_t>(count);
  }

  // Copies only what the pipe holds now, because a background process may go on writing forever.
  Result<> finish() {
    for (size_t left = waiting(); left > 0;) {
      CARREL_TRY(const size_t moved, move_some(left));
      left = moved == 0 ? 0 : left - moved;
    }
    return {};
  }

 private:
  size_t waiting() const {
    int count = 0;
    if (source_) ::ioctl(source_.get(), FIONREAD, &count);
    return static_cast<size_t>(count);
  }

  int fd_;
  Fd source_;
  // It is found at the first write, which many commands never make.
  std::optional<bool> is_terminal_;
  TerminalFilter screen_;
  bool can_splice_ = false;
  bool used_ = false;
  bool within_line_ = false;
};

class Relay {
 public:
  Relay(Call& call, const RelayOptions& options)
      : call_(call),
        options_(options),
        input_open_(options.send_input),
        input_is_terminal_(options.send_input && ::isatty(STDIN_FILENO) != 0) {}

  Result<wire::Finish> run() {
    std::optional<RawTerminal> raw;
    if (options_.terminal) resizes_ = raw.emplace().resizes();
    if (options_.is_turn) interruptions_ = catch_first_interruption();
    for (;;) {
      CARREL_CHECK(wait());
      CARREL_TRY(std::optional<wire::Finish> finish, take_frames());
      if (!finish) continue;
      CARREL_CHECK(out_.finish());
      CARREL_CHECK(err_.finish());
      return std::move(*finish);
    }
  }

  std::string terminal_reset() const { return out_.terminal_reset(); }
  bool printed() const { return out_.used(); }
  bool error_line_is_open() const { return err_.within_line(); }

 private:
  Result<> wait() {
    CARREL_TRY(const short events, call_.flush());
    // Reading the terminal from the background would stop us with SIGTTIN, even if the command
    // wants no input.
    const bool in_background = input_open_ && input_is_terminal_ && is_in_background();
    const bool wants_input = input_open_ && call_.room() > 0 && !in_background;
    std::array<pollfd, 7> watched{{{call_.socket(), events, 0},
                                   {wants_input ? STDIN_FILENO : -1, POLLIN, 0},
                                   {out_.source(), POLLIN, 0},
                                   {err_.source(), POLLIN, 0},
                                   {resizes_, POLLIN, 0},
                                   {options_.end_with_reader ? STDOUT_FILENO : -1, 0, 0},
                                   {interruptions_.get(), POLLIN, 0}}};
    if (::poll(watched.data(), watched.size(),
               in_background      ? 200
               : options_.is_turn ? 1000
                                  : -1) < 0 &&
        errno != EINTR) {
      return fail_errno("wait");
    }
    const auto& [socket, input, out, err, resize, reader, interruption] = watched;
    if (options_.is_turn) CARREL_CHECK(check_heartbeat(socket.revents != 0));
    if (interruption.revents != 0) {
      call_.send_input(wire::kInterruption);
      stop_catching_interruptions(std::move(interruptions_));
    }
    if (reader.revents != 0) exit_for_signal(SIGPIPE);
    if (socket.revents != 0) CARREL_CHECK(call_.receive());
    if (resize.revents != 0) {
      drain(resizes_);
      call_.send(Kind::resize, wire::encode(terminal_size()));
    }
    if (input.revents != 0) CARREL_CHECK(forward_input());
    if (out.revents != 0) CARREL_CHECK(out_.move_some(kLargestSplice));
    if (err.revents != 0) CARREL_CHECK(err_.move_some(kLargestSplice));
    return {};
  }

  // Pings a silent daemon, and fails after a minute. Silence is counted in rounds of waiting and
  // not by the clock, so that time in which this process was suspended does not count.
  Result<> check_heartbeat(bool was_heard) {
    constexpr int kRoundsBetweenPings = 5;
    constexpr int kMostSilentRounds = 60;
    if (was_heard) silent_rounds_ = 0;
    if (was_heard || Clock::now() - round_began_ < std::chrono::seconds(1)) return {};
    round_began_ = Clock::now();
    if (++silent_rounds_ % kRoundsBetweenPings == 0) call_.ping();
    if (silent_rounds_ < kMostSilentRounds) return {};
    return fail(Code::sandbox_lost, "the daemon has not answered for a minute",
                "the turn may have run in part; `carrel turns` shows what is stored");
  }

  Result<> forward_input() {
    const size_t size = std::min(call_.room(), wire::kLargestData);
    std::array<char, wire::kLargestData> buffer;
    const ssize_t count = ::read(STDIN_FILENO, buffer.data(), size);
    if (count > 0) {
      call_.send_input({buffer.data(), static_cast<size_t>(count)});
    } else if (count == 0 || errno == EBADF) {  // nohup leaves standard input open for writing only
      input_open_ = false;
      if (!options_.is_turn) call_.send(Kind::eof);
    } else if (errno != EAGAIN && errno != EINTR) {
      // Fail without sending `eof`, so that the command cannot mistake truncated input for complete
      // input.
      return fail_errno("read standard input");
    }
    return {};
  }

  Result<std::optional<wire::Finish>> take_frames() {
    for (;;) {
      CARREL_TRY(std::optional<wire::Frame> frame, call_.take());
      if (!frame) return std::nullopt;
      Output& output = frame->stream == wire::Stream::err ? err_ : out_;
      if (frame->kind == Kind::result) return wire::decode<wire::Finish>(frame->payload);
      if (frame->kind == Kind::handoff)
        CARREL_CHECK(output.take_over(std::move(frame->descriptor)));
      if (frame->kind != Kind::data) continue;
      const bool skips = options_.skip_first_byte && &output == &out_ && !out_.used();
      // With a terminal, this stream has only Carrel's own lines.
      if (options_.terminal && &output == &err_) {
        write_own_lines(frame->payload);
      } else {
        CARREL_CHECK(output.write(std::string_view(frame->payload).substr(skips ? 1 : 0)));
      }
      if (options_.copy_of_output != nullptr && &output == &out_)
        *options_.copy_of_output += frame->payload;
      call_.consumed(*frame);
    }
  }

  Call& call_;
  const RelayOptions& options_;
  bool input_open_;
  bool input_is_terminal_;
  int resizes_ = -1;
  Fd interruptions_;
  int silent_rounds_ = 0;
  Clock::time_point round_began_ = Clock::now();
  Output out_{STDOUT_FILENO};
  Output err_{STDERR_FILENO};
};

}  // namespace

Result<> write_output(int fd, std::string_view bytes) {
  const int error = write_fully(fd, bytes);
  if (error == EPIPE) exit_for_signal(SIGPIPE);
  if (error == 0) return {};
  return fail_errno(fd == STDOUT_FILENO ? "write to standard output" : "write to standard error",
                    {}, error);
}

Result<int> relay(Call& call, const RelayOptions& options) {
  Relay streams(call, options);
  const Result<wire::Finish> finish = streams.run();
  if (!finish && options.terminal && streams.printed() && ::isatty(STDOUT_FILENO) != 0)
    write_fully(STDOUT_FILENO, streams.terminal_reset());
  // Carrel's own messages must begin on a new line, so that scripts can find them.
  std::string lines =
      streams.error_line_is_open() && (!finish || !finish->remarks.empty()) ? "\n" : "";
  if (finish) {
    for (const std::string& remark : finish->remarks)
      lines += concat("carrel: ", printable(remark), "\n");
  }
  write_fully(STDERR_FILENO, lines);
  if (finish) return finish->status;
  if (!options.one_document || !streams.printed()) return std::unexpected(finish.error());
  write_fully(STDERR_FILENO, error_lines(finish.error()));
  return kStatusRefused;
}

}  // namespace carrel::cli
