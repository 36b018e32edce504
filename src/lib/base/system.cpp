#include "lib/base/system.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include <ctime>
#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr size_t kMostDescriptors = 8;

struct ControlBuffer {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostDescriptors * sizeof(int))> bytes{};
};

// Duplicates the descriptors to numbers above the target range, so that placing one cannot
// overwrite another.
Result<std::vector<Fd>> copies_out_of_the_way(std::span<const int> descriptors) {
  std::vector<Fd> copies;
  for (const int descriptor : descriptors) {
    copies.emplace_back(::fcntl(descriptor, F_DUPFD_CLOEXEC, descriptors.size()));
    if (!copies.back()) return fail_errno("copy a descriptor");
  }
  return copies;
}

}  // namespace

int64_t unix_milliseconds() {
  const auto elapsed = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(elapsed).count();
}

std::string random_id() {
  std::array<char, 16> bytes{};
  // Requests this small never fail or come up short (getrandom(2)).
  if (::getrandom(bytes.data(), bytes.size(), 0) < 0) std::abort();
  return stable_hash({bytes.data(), bytes.size()});
}

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string host_name() {
  utsname names{};
  ::uname(&names);
  return names.nodename;
}

std::string signal_name(int number) {
  const char* name = sigabbrev_np(number);
  return name != nullptr ? concat("SIG", name) : concat("SIG", number);
}

Result<Pipe> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("make a pipe");
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

Result<SocketPair> make_socket_pair(int type) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno("make a socket pair");
  }
  return SocketPair{Fd(ends[0]), Fd(ends[1])};
}

void set_nonblocking(int fd) { ::fcntl(fd, F_SETFL, O_NONBLOCK); }

ssize_t send_with_descriptors(int socket, std::string_view bytes,
                              std::span<const int> descriptors) {
  iovec piece{.iov_base = const_cast<char*>(bytes.data()), .iov_len = bytes.size()};
  ControlBuffer control;
  msghdr message{};
  message.msg_iov = &piece;
  message.msg_iovlen = 1;
  if (descriptors.size() > kMostDescriptors) {
    errno = EINVAL;
    return -1;
  }
  if (!descriptors.empty()) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    auto* header = reinterpret_cast<cmsghdr*>(control.bytes.data());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  }
  return ::sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

ssize_t receive_with_descriptors(int socket, std::span<char> buffer, std::vector<Fd>& descriptors) {
  iovec piece{.iov_base = buffer.data(), .iov_len = buffer.size()};
  ControlBuffer control;
  msghdr message{};
  message.msg_iov = &piece;
  message.msg_iovlen = 1;
  message.msg_control = control.bytes.data();
  message.msg_controllen = control.bytes.size();
  const ssize_t count = ::recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  if (count < 0) return count;
  for (cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr;
       header = CMSG_NXTHDR(&message, header)) {
    if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS) continue;
    for (size_t offset = 0; CMSG_LEN(offset) < header->cmsg_len; offset += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(header) + offset, sizeof number);
      descriptors.emplace_back(number);
    }
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) {
    errno = EMFILE;
    return -1;
  }
  return count;
}

pid_t fork_with(uint64_t flags) {
  return static_cast<pid_t>(::syscall(SYS_clone, flags | SIGCHLD, nullptr, nullptr, nullptr, 0));
}

Result<Fd> watch_children() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  Fd watcher(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!watcher) return fail_errno("watch child processes");
  return watcher;
}

void drain(int nonblocking_fd) {
  std::array<char, 4096> buffer;
  while (::read(nonblocking_fd, buffer.data(), buffer.size()) > 0) {
  }
}

void reset_signals() {
  // The raw system call also resets the two signals that glibc reserves, which posix_spawn leaves
  // ignored. A zeroed struct means SIG_DFL in the kernel's layout on every architecture.
  const std::array<uint64_t, 4> default_action{};
  for (int number = 1; number < NSIG; ++number) {
    ::syscall(SYS_rt_sigaction, number, default_action.data(), nullptr, NSIG / 8);
  }
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
}

Result<> arrange_descriptors(std::span<const int> descriptors) {
  CARREL_TRY(std::vector<Fd> copies, copies_out_of_the_way(descriptors));
  int target = 0;
  for (Fd& copy : copies) {
    if (::dup2(copy.release(), target++) < 0) return fail_errno("place a descriptor");
  }
  if (::close_range(target, ~0U, 0) != 0) return fail_errno("close inherited descriptors");
  return {};
}

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Result<std::string> sibling_program(std::string_view name) {
  CARREL_TRY(const std::string self, read_link(AT_FDCWD, "/proc/self/exe"));
  std::string path = resolve_against(parent_of(self), name);
  if (::access(path.c_str(), X_OK) != 0) {
    return fail(Code::not_found, concat("the program ", quote(path), " is missing"),
                "keep carrel, carreld, carrel-launcher and carrel-guest in one folder; "
                "to put carrel on PATH, link to it");
  }
  return path;
}

Result<pid_t> spawn_program(const std::vector<std::string>& argv,
                            const std::vector<std::string>& variables,
                            std::span<const int> descriptors) {
  CARREL_TRY(const std::vector<Fd> copies, copies_out_of_the_way(descriptors));
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const AtExit destroy([&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  });
  int target = 0;
  for (const Fd& copy : copies) {
    // This refuses a descriptor that is past the limit on open files, which may have been lowered.
    if (const int error = posix_spawn_file_actions_adddup2(&actions, copy.get(), target++))
      return fail_errno("start", argv.front(), error == EBADF ? EMFILE : error);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, target);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t pid = 0;
  if (const int error = posix_spawn(&pid, argv.front().c_str(), &actions, &attributes,
                                    c_strings(argv).data(), c_strings(variables).data())) {
    return fail_errno("start", argv.front(), error);
  }
  return pid;
}

std::string format_time(int64_t unix_milliseconds) {
  const time_t seconds = unix_milliseconds / 1000;
  tm parts{};
  ::gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts)};
}

std::vector<std::string> environment_variables(std::span<const char* const> names) {
  std::vector<std::string> variables;
  for (const char* name : names) {
    if (const auto value = environment_variable(name))
      variables.push_back(concat(name, "=", *value));
  }
  return variables;
}

std::string boot_id() { return read_file("/proc/sys/kernel/random/boot_id").value_or(""); }

Result<SocketPair> make_bulk_socket_pair() {
  CARREL_TRY(SocketPair pair, make_socket_pair(SOCK_STREAM));
  const int size = 1 << 20U;
  for (const Fd* end : {&pair.ours, &pair.theirs})
    ::setsockopt(end->get(), SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
  return pair;
}

std::vector<std::string> own_variables() {
  std::vector<std::string> variables;
  for (char** each = environ; *each != nullptr; ++each) variables.emplace_back(*each);
  return variables;
}

}  // namespace carrel
