#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "programs/host/host.h"

namespace {

using namespace carrel;

void copy_all(int from, int to) {
  std::array<char, size_t{128} << 10U> buffer;
  for (size_t count = 0; (count = read_some(from, buffer.data(), buffer.size()).value_or(0)) > 0;) {
    if (write_fully(to, {buffer.data(), count}) != 0) return;
  }
}

// Bridges standard input and output to a socket, because a Link needs one socket and sshd gives its
// command two pipes.
Result<Fd> join_standard_streams() {
  CARREL_TRY(SocketPair pair, make_bulk_socket_pair());
  const int ours = pair.ours.release();
  std::thread([ours] {
    copy_all(STDIN_FILENO, ours);
    ::shutdown(ours, SHUT_RDWR);
  }).detach();
  std::thread([ours] {
    copy_all(ours, STDOUT_FILENO);
    ::shutdown(ours, SHUT_RDWR);
  }).detach();
  return std::move(pair.theirs);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory, when to abort is right.
int main(int argc, char** argv) {
  if (argc != 2 || argv[1][0] != '/') {
    write_fully(STDERR_FILENO,
                "carrel-host keeps sandboxes for a daemon on another machine, which starts it.\n");
    return 2;
  }
  std::signal(SIGPIPE, SIG_IGN);
  ::umask(022);
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  Result<Fd> stream = join_standard_streams();
  if (!stream) {
    write_fully(STDERR_FILENO, error_lines(stream.error()));
    return 1;
  }
  Loop loop;
  host::Host host(loop, argv[1]);
  loop.run(host.serve(std::move(*stream)));
  return 0;
}
