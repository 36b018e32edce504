#include "programs/guest/syscall_monitor.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/base/files.h"
#include "model/environment/command.h"
#include "model/plan/machine.h"
#include "programs/guest/allocation_guard.h"
#include "programs/guest/bare.h"
#include "programs/guest/watched_calls.h"
#include "protocol/codec.h"

namespace carrel::guest {
namespace {

std::string trusted_by_image() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem"}) {
    // A workload may have put a FIFO at this path, so the open must not block.
    const auto file = open_path(path, O_RDONLY | O_NONBLOCK);
    struct stat status{};
    if (!file || ::fstat(file->get(), &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size == 0)
      continue;
    if (const auto text = read_to_end(file->get(), size_t{4} << 20U)) return *text + "\n";
  }
  return "";
}

}  // namespace

Result<SyscallMonitor::Sockets> SyscallMonitor::open_sockets() {
  // A rented machine has its own network, and no mounts: there is nothing to watch.
  CARREL_TRY(Fd resolver, is_bare() ? Fd() : Resolver::listen());
  CARREL_TRY(SocketPair listeners, make_socket_pair(SOCK_SEQPACKET));
  return Sockets{std::move(resolver), std::move(listeners)};
}

SyscallMonitor::SyscallMonitor(wire::Session& session, Conduits& conduits, Sockets sockets)
    : session_(session),
      conduits_(conduits),
      handover_(std::move(sockets.listeners)),
      resolver_(session, std::move(sockets.resolver)) {}

Result<> SyscallMonitor::take_note(std::string_view payload) {
  CARREL_TRY(wire::DaemonNote note, wire::decode<wire::DaemonNote>(payload));
  std::visit(Cases{[this](wire::Rules& rules) { adopt(std::move(rules)); },
                   [this](const wire::Lease& lease) { lease_watchdog_.renew(lease); },
                   [this](const wire::Dialled& dialled) { dialler_.conclude(dialled); }},
             note);
  return {};
}

void SyscallMonitor::adopt(wire::Rules rules) {
  allow_ = std::move(rules.allow);
  if (rules.is_framed) dialler_.carry_through(conduits_);
  paths_.adopt(rules.zones);
  is_blind_ = read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("").starts_with('3');
  if (rules.git != git_ && replace_file(std::string(kGitIgnoreFile), rules.git.ignore, 0644) &&
      replace_file(std::string(kGitConfigFile), rules.git.config, 0644))
    git_ = std::move(rules.git);
  if (rules.authority.empty() || rules.authority == authority_) return;
  // These writes fail only if a workload has filled /run. Its TLS handshakes then fail, which shows
  // the problem.
  if (replace_file(std::string(kAuthorityFile), rules.authority, 0644) &&
      replace_file(std::string(kTrustFile), trusted_by_image() + rules.authority, 0644)) {
    authority_ = std::move(rules.authority);
  }
}

Result<> SyscallMonitor::watch_child(uint32_t call, bool is_command) const {
  const std::vector<Zone>& zones = paths_.zones();
  const bool denies_paths =
      std::ranges::count(zones, Access::writable, &Zone::access) < std::ssize(zones);
  const bool has_overlay = std::ranges::any_of(zones, &Zone::is_overlay);
  const bool refuses_set_id = std::ranges::any_of(zones, &Zone::refuses_set_id);
  const bool needs_paths = denies_paths || has_overlay || refuses_set_id;
  if (is_bare() || (!is_command && !needs_paths)) return {};
  if (is_blind_ && (needs_paths || !allow_.empty())) {
    return fail(Code::unenforceable,
                "kernel.yama.ptrace_scope is 3, so a command's system calls cannot be read",
                "nothing was run; mounts and network rules need a value of 2 or less, which takes "
                "a reboot");
  }
  const bool hides = std::ranges::count(zones, Access::hidden, &Zone::access) > 0;
  const Fd listener = watch_own_calls(hides          ? Watching::reads_too
                                      : denies_paths ? Watching::writes
                                                     : Watching::renames,
                                      is_command && refuses_set_id);
  // A process can have only one seccomp listener, and some container runtimes have already
  // installed it. A sandbox with no path or host rules can do without: its denials only lack the
  // addresses.
  if (!listener && !needs_paths && allow_.empty()) return {};
  if (!listener)
    return fail(Code::unenforceable, fail_errno("watch the command's system calls").error().message,
                concat("nothing was run; ", kListenerFix));
  // The socket is full when many calls start at once, until the guest has taken their listeners.
  pollfd room{handover_.theirs.get(), POLLOUT, 0};
  while (send_with_descriptors(room.fd, wire::encode(call), std::array{listener.get()}) < 0) {
    if (errno != EAGAIN)
      return fail(Code::at_capacity, fail_errno("hand over a seccomp listener").error().message,
                  "nothing was run; try again");
    ::poll(&room, 1, -1);
  }
  return {};
}

void SyscallMonitor::take_listeners() {
  while (take_listener()) {
  }
}

bool SyscallMonitor::take_listener() {
  std::array<char, sizeof(uint32_t)> call{};
  std::vector<Fd> received;
  if (receive_with_descriptors(handover_.ours.get(), call, received) <= 0 || received.empty())
    return false;
  // SECCOMP_IOCTL_NOTIF_SET_FLAGS with SYNC_WAKE_UP. From Linux 6.6 on, it makes the calling
  // process and the guest take turns on one CPU, which is much quicker.
  ::ioctl(received[0].get(), SECCOMP_IOW(4, uint64_t), 1UL);
  listeners_.push_back(std::make_shared<Listener>(
      std::move(received[0]), wire::decode<uint32_t>({call.data(), call.size()}).value_or(0)));
  return true;
}

void SyscallMonitor::watch(Watches& watches) const {
  watches.add(handover_.ours.get(), POLLIN);
  lease_watchdog_.watch(watches);
  dialler_.watch(watches);
  // While the daemon is behind, new system calls and queries are left waiting, so that reports are
  // neither lost nor queued without bound.
  if (session_.backlog() > 2 * wire::kWindow) return;
  watches.add(resolver_.socket(), POLLIN);
  for (const auto& listener : listeners_) watches.add(listener->fd.get(), POLLIN);
}

void SyscallMonitor::advance(const Watches& watches, bool guards_disk) {
  lease_watchdog_.advance();
  std::erase_if(listeners_, [&](const std::shared_ptr<Listener>& listener) {
    const int events = watches.events(listener->fd.get());
    // POLLHUP without POLLIN means that the last process using this filter has ended.
    if ((events & POLLIN) == 0) return (events & POLLHUP) != 0;
    const auto waiting = WaitingCall::receive(listener);
    if (waiting && (waiting->number() == SYS_connect || waiting->number() == SYS_sendto)) {
      if (!paths_.refuse_socket(*waiting)) dialler_.consider(*waiting, allow_);
    } else if (waiting && waiting->number() == SYS_fallocate) {
      guards_disk ? answer_allocation(*waiting) : waiting->let_through();
    } else if (waiting) {
      paths_.consider(*waiting);
    }
    return false;
  });
  if (watches.ready(resolver_.socket())) resolver_.answer_one(allow_);
  if (watches.ready(handover_.ours.get())) take_listeners();
  dialler_.advance();
}

}  // namespace carrel::guest
