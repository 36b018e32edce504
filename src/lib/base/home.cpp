#include "lib/base/home.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <thread>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"

namespace carrel {
namespace {

// Calls bind or connect, and returns 0 or an errno value. sun_path holds only about a hundred
// bytes, so a longer path is reached through a descriptor of its folder.
int with_address(int socket, std::string path, int (*call)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  Fd folder;
  if (path.size() >= sizeof address.sun_path) {
    folder.reset(::open(parent_of(path).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!folder) return errno;
    path = path_of(folder.get(), name_of(path));
  }
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ? 0 : errno;
}

std::unexpected<Error> not_yours(const std::string& path, uid_t owner) {
  return fail(Code::forbidden, concat(quote(path), " belongs to another user (uid ", owner, ")"),
              "set CARREL_HOME to a folder of your own");
}

}  // namespace

Result<Home> Home::locate() {
  if (auto chosen = environment_variable("CARREL_HOME")) {
    if (chosen->starts_with('/')) return Home(std::move(*chosen));
    CARREL_TRY(std::string absolute, absolute_path(*chosen));
    return Home(std::move(absolute));
  }
  if (const auto state = environment_variable("XDG_STATE_HOME"); state && state->starts_with('/')) {
    return Home(*state + "/carrel");
  }
  if (const auto home = environment_variable("HOME"); home && home->starts_with('/')) {
    return Home(*home + "/.local/state/carrel");
  }
  return fail(Code::invalid_request, "there is no folder to keep state in: HOME is not set",
              "set CARREL_HOME");
}

Result<> Home::prepare() const {
  if (auto made = make_directories(path_, 0700); !made) {
    return fail(made.error().code, made.error().message,
                "set CARREL_HOME to a folder that you can write");
  }
  struct stat status{};
  if (::stat(path_.c_str(), &status) != 0) return fail_errno("inspect", path_);
  if (status.st_uid != ::geteuid()) return not_yours(path_, status.st_uid);
  if ((status.st_mode & S_IWOTH) != 0) {
    return fail(Code::forbidden, concat("every user can write to the state folder ", quote(path_)),
                "set CARREL_HOME to a folder of its own, or run chmod o-w on it");
  }
  return {};
}

Result<Fd> Home::connect() const {
  Fd connection(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!connection) return fail_errno("make a socket");
  const int error = with_address(connection.get(), socket(), ::connect);
  if (error == ENOENT || error == ECONNREFUSED || error == ENOTDIR) return Fd();
  if (error != 0) {
    Error refused = fail_errno("connect to", socket(), error).error();
    return fail(refused.code, refused.message, "set CARREL_HOME to a folder of your own");
  }
  CARREL_TRY(const Peer peer, peer_of(connection));
  if (peer.uid != ::geteuid()) return not_yours(socket(), peer.uid);
  return connection;
}

Result<Fd> Home::listen() const {
  Fd listener(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!listener) return fail_errno("make a socket");
  ::unlink(socket().c_str());
  // On Linux, bind gives the socket file the mode of the unbound socket. Setting the mode first
  // means that the file is never open to other users.
  ::fchmod(listener.get(), 0600);
  if (const int error = with_address(listener.get(), socket(), ::bind)) {
    return fail_errno("listen on", socket(), error);
  }
  if (::listen(listener.get(), SOMAXCONN) != 0) return fail_errno("listen");
  return listener;
}

Result<Peer> peer_of(const Fd& connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return fail_errno("identify the other end of the socket");
  }
  return Peer{peer.pid, peer.uid};
}

Result<Fd> lock_file(const std::string& path, int seconds) {
  CARREL_TRY(Fd file, open_path(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600));
  const auto deadline = Clock::now() + std::chrono::seconds(seconds);
  // Poll, because a blocking flock has no timeout.
  while (::flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return fail_errno("lock", path);
    if (Clock::now() >= deadline) {
      return fail(Code::daemon_unavailable, concat("another process holds ", quote(path)),
                  "a daemon is running or still stopping; see `carrel status`");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return file;
}

}  // namespace carrel
