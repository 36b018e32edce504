#include "backends/remote/shell.h"
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <csignal>
#include "lib/async/child.h"
#include "lib/async/pipes.h"
#include "lib/base/masking.h"
#include "lib/base/text.h"

namespace carrel::remote {

namespace {

using namespace std::chrono_literals;

constexpr size_t kLongestBanner = size_t{64} << 10U;

Task<> collect_complaints(Shell* shell, WatchedFd* complaints) {
  for (std::string buffer;;) {
    const std::string_view piece = co_await read_piece(complaints, &buffer);
    if (piece.empty()) co_return;
    shell->complain(piece);
  }
}

Task<> watch_carrier(Loop* loop, std::shared_ptr<Shell> shell, pid_t pid, Fd pipe) {
  Child process(*loop, pid);
  WatchedFd complaints(*loop, std::move(pipe));
  const auto unreaped = std::make_shared<pid_t>(pid);
  shell->dismissal()->when_cancelled([unreaped] {
    if (*unreaped != 0) ::kill(-*unreaped, SIGKILL);
  });
  const SideTask collecting(*loop, collect_complaints(shell.get(), &complaints));
  const int status = co_await process.wait();
  *unreaped = 0;
  // A child of the carrier may keep the pipe open after the carrier has exited.
  const Timer enough(*loop, 100ms, [&complaints] { complaints.close(); });
  co_await collecting.join();
  shell->finish(status);
}

}  // namespace

std::string Shell::ExitInfo::reason() const {
  // ssh's warning of a changed host key fills a screen, and its last lines say what matters.
  const std::string text = masked(said);
  const auto lines = split(text, '\n');
  std::string last;
  for (size_t i = lines.size() - std::min<size_t>(lines.size(), 4); i < lines.size(); ++i)
    last += concat(" ", trim(lines[i]));
  return last.empty() ? "" : ":" + printable(last);
}

Shell::Shell(Loop& loop, Fd stream)
    : loop_(loop),
      stream_(loop, std::move(stream)),
      spare_(::fcntl(stream_.get(), F_DUPFD_CLOEXEC, 0)),
      changed_(loop) {
  set_nonblocking(stream_.get());
}

Result<std::shared_ptr<Shell>> Shell::run(Loop& loop, const std::vector<std::string>& argv,
                                          const std::vector<std::string>& variables) {
  CARREL_TRY(SocketPair stream, make_bulk_socket_pair());
  CARREL_TRY(Pipe complaints, make_pipe());
  const std::array descriptors{stream.theirs.get(), stream.theirs.get(), complaints.write.get()};
  CARREL_TRY(const pid_t pid, spawn_program(argv, variables, descriptors));
  set_nonblocking(complaints.read.get());
  auto shell = std::make_shared<Shell>(loop, std::move(stream.ours));
  loop.spawn(watch_carrier(&loop, shell, pid, std::move(complaints.read)));
  return shell;
}

void Shell::interrupt_on(Cancellation* cancellation) {
  cancellation->when_cancelled([weak = weak_from_this()] {
    if (const auto same = weak.lock()) same->stream_.close();
  });
}

void Shell::dismiss_on(Cancellation* cancellation) {
  cancellation->when_cancelled([weak = weak_from_this()] {
    if (const auto same = weak.lock()) same->dismissal_.cancel();
  });
}

void Shell::complain(std::string_view words) {
  std::string& said = exit_info_.said;
  said += words;
  said.erase(0, said.size() - std::min<size_t>(said.size(), 4096));
}

void Shell::finish(int status) {
  exit_info_.status = status;
  // A child that the carrier left behind may still hold the other end of the socket.
  ::shutdown(spare_.get(), SHUT_RD);
  is_gone_ = true;
  changed_.notify();
}

Task<Shell::ExitInfo> Shell::wait(Clock::duration patience) {
  const auto self = shared_from_this();
  const Timer timer(loop_, patience, [this] { dismissal_.cancel(); });
  while (!is_gone_) co_await changed_.wait();
  co_return exit_info_;
}

Task<Shell::ExitInfo> Shell::end() {
  stream_.close();
  ::shutdown(spare_.get(), SHUT_RDWR);
  // The carrier ends by itself once the remote shell has. Only a dead link uses up the two seconds.
  return wait(2s);
}

Task<Result<std::string>> Shell::next_word(std::string mark, Clock::duration patience) {
  const Timer stall(loop_, patience, [this] { stream_.close(); });
  std::string line;
  // Reads one byte at a time, so as not to consume the start of carrel-host's own stream.
  for (size_t total = 0; total < kLongestBanner && stream_.get() >= 0;) {
    char byte = 0;
    const ssize_t count = ::read(stream_.get(), &byte, 1);
    if (count == 0 || (count < 0 && errno != EAGAIN))
      co_return fail(Code::provider_unavailable, "the connection ended");
    if (count < 0) {
      co_await stream_.readable();
      continue;
    }
    ++total;
    if (byte == '\n' && line.starts_with(mark + " ")) co_return line.substr(mark.size() + 1);
    line += byte;
    if (byte == '\n') line.clear();
  }
  if (stream_.get() < 0) co_return fail(Code::provider_unavailable, "it did not answer in time");
  co_return fail(Code::provider_unavailable,
                 "its login printed more than 64 KiB, and ran no command",
                 "give the account a shell that runs the command that it is sent");
}

Task<Result<>> Shell::send(std::string_view bytes) {
  constexpr size_t kPiece = size_t{64} << 10U;
  for (size_t sent = 0; sent < bytes.size(); sent += kPiece) {
    const Timer stall(loop_, kLongestStall, [this] { stream_.close(); });
    const bool taken = co_await write_all(&stream_, bytes.substr(sent, kPiece));
    if (!taken) co_return fail(Code::provider_unavailable, "the connection ended");
  }
  co_return Result<>();
}

}  // namespace carrel::remote
