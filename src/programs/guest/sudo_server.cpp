#include "programs/guest/sudo_server.h"
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <array>
#include <csignal>
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "programs/guest/processes.h"
#include "programs/guest/sudo.h"
#include "protocol/codec.h"

namespace carrel::guest {
namespace {

// Each child that serves a sudo joins the sandbox's cgroup even when that is at its process limit,
// so these children need a limit of their own.
constexpr size_t kMostAttendants = 128;
constexpr int kCallerDescriptor = 3;

Result<std::string> read_exactly(size_t size) {
  std::string bytes(size, '\0');
  for (size_t have = 0; have < size;) {
    CARREL_TRY(const size_t count, read_some(kCallerDescriptor, &bytes[have], size - have));
    if (count == 0) return fail(Code::protocol_error, "the request was cut short");
    have += count;
  }
  return bytes;
}

// `descriptors` gets the caller's streams and working directory.
Result<SudoRequest> read_sudo_request(std::vector<Fd>& descriptors) {
  pollfd arrival{kCallerDescriptor, POLLIN, 0};
  while (::poll(&arrival, 1, -1) < 0 && errno == EINTR) {
  }
  std::array<char, 1> carrier{};
  receive_with_descriptors(kCallerDescriptor, carrier, descriptors);
  CARREL_TRY(const std::string length, read_exactly(sizeof(uint32_t)));
  CARREL_TRY(const uint32_t size, wire::decode<uint32_t>(length));
  if (descriptors.size() != 4 || size > wire::kLargestRequest)
    return fail(Code::protocol_error, "the request is malformed");
  CARREL_TRY(const std::string bytes, read_exactly(size));
  CARREL_TRY(SudoRequest request, wire::decode<SudoRequest>(bytes));
  if (request.argv.empty()) return fail(Code::protocol_error, "the request has no command");
  return request;
}

Result<pid_t> start_elevated() {
  std::vector<Fd> descriptors;
  CARREL_TRY(const SudoRequest request, read_sudo_request(descriptors));
  const pid_t pid = fork_with(0);
  if (pid < 0) return fail_errno("start a process");
  // Both parent and child call setpgid(), so that the group exists whichever runs first.
  ::setpgid(pid, pid);
  if (pid > 0) return pid;
  reset_signals();
  const std::array streams{descriptors[0].get(), descriptors[1].get(), descriptors[2].get()};
  if (::fchdir(descriptors[3].get()) != 0 || !arrange_descriptors(streams)) ::_exit(1);
  ::_exit(execute_for_sudo(request));
}

// Waits for the command and forwards the caller's signals to it. If the caller dies, the command is
// killed.
uint8_t await_elevated(pid_t pid) {
  const Fd ended(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  for (bool has_caller = true; has_caller && ended;) {
    std::array<pollfd, 2> waits{{{ended.get(), POLLIN, 0}, {kCallerDescriptor, POLLIN, 0}}};
    if (::poll(waits.data(), waits.size(), -1) < 0) continue;
    if (waits[0].revents != 0) break;
    uint8_t number = 0;
    has_caller = ::read(kCallerDescriptor, &number, 1) == 1;
    ::kill(-pid, has_caller ? number : SIGKILL);
  }
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  return static_cast<uint8_t>(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

void reply_to(int caller, const SudoReply& reply) {
  const std::string bytes = wire::encode(reply);
  ::send(caller, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace

void SudoServer::open() {
  // This fails only if a workload has bound the name first, and sudo then connects to that
  // workload.
  if (!listener_) listener_ = open_guest_socket(kSudoSocket, true).value_or(Fd());
}

void SudoServer::watch(Watches& watches) const {
  if (attendants_.size() < kMostAttendants) watches.add(listener_.get(), POLLIN);
}

// Runs in the child, which reads nothing from the caller until it is confined like any other
// workload.
Result<> SudoServer::attend(const Fd& caller, const Mark& mark, uint32_t call) const {
  if (::setsid() < 0) return fail_errno("start a session");
  CARREL_CHECK(take_on(mark));
  CARREL_CHECK(confinement_.enter(wire::Actor::root));
  CARREL_CHECK(syscall_monitor_.watch_child(call, true, true));
  const int nothing = confinement_.null_device();
  std::vector<int> descriptors{nothing, nothing, nothing, caller.get()};
  if (confinement_.gate() >= 0) descriptors.push_back(confinement_.gate());
  CARREL_CHECK(arrange_descriptors(descriptors));
  if (confinement_.gate() >= 0) wait_at_gate(Fd(kCallerDescriptor + 1));
  const Result<pid_t> pid = start_elevated();
  reply_to(kCallerDescriptor,
           pid ? SudoReply{await_elevated(*pid)} : SudoReply{.problem = pid.error().message});
  return {};
}

void SudoServer::advance(const Watches& watches) {
  if (!listener_ || !watches.ready(listener_.get())) return;
  const Fd caller(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  ucred peer{};
  socklen_t size = sizeof peer;
  if (!caller || ::getsockopt(caller.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return;
  const Mark mark = open_mark(peer.pid);
  const ToolSocket::Origin origin = tool_socket_.origin_of(mark.id);
  if (!origin.may_sudo) return reply_to(caller.get(), {.problem = std::string(kNoSudo)});
  const pid_t pid = fork_with(0);
  if (pid < 0)
    return reply_to(caller.get(), {.problem = fail_errno("start a process").error().message});
  if (pid > 0) return void(attendants_.insert(pid));
  const Result<> attended = attend(caller, mark, origin.call);
  if (!attended) reply_to(caller.get(), {.problem = attended.error().message});
  ::_exit(0);
}

}  // namespace carrel::guest
