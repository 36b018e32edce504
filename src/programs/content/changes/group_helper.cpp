#include "programs/content/changes/group_helper.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>

#include <poll.h>
#include "lib/base/files.h"
#include "lib/base/system.h"

namespace carrel::changes {
namespace {

Fd& helper_socket() {
  static Fd socket;
  return socket;
}

void copy_group_here(int model, int file) {
  struct stat status{};
  if (::fstat(model, &status) == 0)
    std::ignore = ::fchownat(file, "", static_cast<uid_t>(-1), status.st_gid, AT_EMPTY_PATH);
}

[[noreturn]] void serve_groups(int socket) {
  // The daemon waits for the end of the other descriptors.
  ::dup2(socket, STDIN_FILENO);
  ::close_range(STDOUT_FILENO, UINT_MAX, 0);
  for (std::array<char, 1> byte{};;) {
    pollfd request{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
    ::poll(&request, 1, -1);
    std::vector<Fd> files;
    if (receive_with_descriptors(STDIN_FILENO, byte, files) <= 0 || files.size() != 2) ::_exit(0);
    copy_group_here(files[0].get(), files[1].get());
    write_fully(STDIN_FILENO, ".");
  }
}

}  // namespace

Result<> start_group_helper() {
  std::vector<gid_t> groups(std::max(::getgroups(0, nullptr), 0));
  groups.resize(std::max(::getgroups(static_cast<int>(groups.size()), groups.data()), 0));
  if (std::ranges::all_of(groups, [](gid_t each) { return each == ::getegid(); })) return {};
  CARREL_TRY(SocketPair pair, make_socket_pair(SOCK_SEQPACKET));
  helper_socket() = std::move(pair.ours);
  const pid_t child = ::fork();
  if (child == 0) serve_groups(pair.theirs.get());
  return child > 0 ? Result<>() : fail_errno("start a process");
}

void copy_group(int model, int file) {
  if (!helper_socket()) return copy_group_here(model, file);
  char answer = 0;
  if (send_with_descriptors(helper_socket().get(), ".", std::array{model, file}) > 0)
    std::ignore = ::read(helper_socket().get(), &answer, 1);
}

}  // namespace carrel::changes
