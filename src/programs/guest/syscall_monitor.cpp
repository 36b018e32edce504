#include "programs/guest/syscall_monitor.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "model/plan/machine.h"
#include "programs/guest/allocation_guard.h"
#include "programs/guest/bare.h"
#include "programs/guest/emulated_ids.h"
#include "programs/guest/foreign_files.h"
#include "programs/guest/root_in_mounts.h"
#include "programs/guest/watched_calls.h"
#include "protocol/codec.h"

namespace carrel::guest {
namespace {

struct ListenerOrigin {
  uint32_t call = 0;
  bool is_root = false;
  CARREL_FIELDS(call, is_root)
};

}  // namespace

Result<SyscallMonitor::Sockets> SyscallMonitor::open_sockets() {
  // A rented machine has its own network, and no mounts: there is nothing to watch.
  CARREL_TRY(Fd resolver, is_bare() ? Fd() : Resolver::listen());
  CARREL_TRY(SocketPair listeners, make_socket_pair(SOCK_SEQPACKET));
  return Sockets{std::move(resolver), std::move(listeners)};
}

SyscallMonitor::SyscallMonitor(wire::Session& session, RelayedConnections& relayed,
                               const Confinement& confinement, Sockets sockets)
    : session_(session),
      relayed_(relayed),
      confinement_(confinement),
      handover_(std::move(sockets.listeners)),
      resolver_(session, std::move(sockets.resolver)) {
  client_files_.remove_earlier_links();
}

Result<> SyscallMonitor::take_note(std::string_view payload) {
  CARREL_TRY(wire::DaemonNote note, wire::decode<wire::DaemonNote>(payload));
  std::visit(Cases{[this](wire::Rules& rules) { adopt(std::move(rules)); },
                   [this](const wire::UsrReady&) {
                     for (const WaitingCall& waiting : usr_.release()) answer(waiting);
                   },
                   [this](const wire::Lease& lease) { lease_watchdog_.renew(lease); },
                   [this](wire::LookedUp& answer) { resolver_.conclude(std::move(answer)); },
                   [this](const wire::Dialled& dialled) { dialler_.conclude(dialled); }},
             note);
  return {};
}

void SyscallMonitor::adopt(wire::Rules rules) {
  allow_ = std::move(rules.allow);
  if (rules.is_framed) dialler_.carry_through(relayed_);
  paths_.adopt(rules.zones);
  is_blind_ = read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("").starts_with('3');
  client_files_.adopt(rules);
  lends_ssh_agent_ = rules.lends_ssh_agent;
}

Result<> SyscallMonitor::watch_child(uint32_t call, bool is_command, bool is_root) const {
  const std::vector<Zone>& zones = paths_.zones();
  const bool denies_paths = paths_.needs() != Watching::renames;
  const bool has_overlay = std::ranges::any_of(
      zones, [](const Zone& zone) { return zone.is_overlay || zone.has_foreign_files; });
  const bool refuses_set_id = std::ranges::any_of(zones, &Zone::refuses_set_id);
  const bool needs_paths = denies_paths || has_overlay || refuses_set_id;
  if (is_bare() || (!is_command && !needs_paths)) return {};
  if (is_blind_ && (needs_paths || !allow_.empty())) {
    return fail(Code::unenforceable,
                "kernel.yama.ptrace_scope is 3, so a command's system calls cannot be read",
                "nothing was run; mounts and network rules need a value of 2 or less, which takes "
                "a reboot");
  }
  const bool helps_root = is_root && is_command && !is_blind_;
  const bool maps_one_owner =
      !confinement_.root_namespace() && std::ranges::count(zones, false, &Zone::is_overlay) > 0;
  const bool sees_writes = std::ranges::any_of(zones, &Zone::has_foreign_files) ||
                           (helps_root && (confinement_.setup().mirrors_usr || maps_one_owner));
  const bool has_hard_links = std::ranges::any_of(zones, &Zone::has_hard_links);
  const Watching least = sees_writes      ? Watching::writes
                         : has_hard_links ? Watching::changes
                                          : Watching::renames;
  const Fd listener = watch_own_calls({.paths = std::max(paths_.needs(), least),
                                       .watches_set_id = is_command && refuses_set_id,
                                       .emulates_ids = helps_root && confinement_.root_namespace(),
                                       .has_hard_links = has_hard_links});
  // A process can have only one seccomp listener, and some container runtimes have already
  // installed it. A sandbox with no path or host rules can do without: its denials only lack the
  // addresses.
  if (!listener && !needs_paths && allow_.empty()) return {};
  if (!listener)
    return fail(Code::unenforceable, fail_errno("watch the command's system calls").error().message,
                concat("nothing was run; ", kListenerFix));
  // The socket is full when many calls start at once, until the guest has taken their listeners.
  pollfd room{handover_.theirs.get(), POLLOUT, 0};
  while (send_with_descriptors(room.fd, wire::encode(ListenerOrigin{call, helps_root}),
                               std::array{listener.get()}) < 0) {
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
  std::array<char, 16> bytes{};
  std::vector<Fd> received;
  const ssize_t count = receive_with_descriptors(handover_.ours.get(), bytes, received);
  if (count <= 0 || received.empty()) return false;
  const ListenerOrigin origin =
      wire::decode<ListenerOrigin>({bytes.data(), static_cast<size_t>(count)})
          .value_or(ListenerOrigin());
  // SECCOMP_IOCTL_NOTIF_SET_FLAGS with SYNC_WAKE_UP. From Linux 6.6 on, it makes the calling
  // process and the guest take turns on one CPU, which is much quicker.
  ::ioctl(received[0].get(), SECCOMP_IOW(4, uint64_t), 1UL);
  linked_files_.forget_names();
  listeners_.push_back(
      std::make_shared<Listener>(std::move(received[0]), origin.call, origin.is_root));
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

// Returns true if the call needs no further answer.
bool SyscallMonitor::emulate(const WaitingCall& waiting) {
  if (confinement_.setup().mirrors_usr && usr_.hold(waiting)) return true;
  const Fd& root_namespace = confinement_.root_namespace();
  const Owner user = confinement_.ids_of(User::user);
  if (!root_namespace) return answer_root_in_mount(waiting, paths_.zones(), user);
  new_files_.notice(waiting);
  return answer_owner_call(waiting, user) || answer_id_call(waiting, root_namespace, user);
}

void SyscallMonitor::answer(const WaitingCall& waiting) {
  const long number = waiting.number();
  if (number == SYS_connect || number == SYS_sendto) {
    if (!paths_.refuse_socket(waiting)) dialler_.consider(waiting, allow_);
  } else if (number == SYS_fallocate) {
    confinement_.guards_disk() ? answer_allocation(waiting) : waiting.let_through();
  } else if (number == SYS_clone || number == SYS_unshare) {
    refused_namespaces_.push_back(waiting.call());
    waiting.finish(EPERM);
  } else {
    linked_files_.prepare(waiting, paths_.zones(), [&] { answer_file_call(waiting); });
  }
}

void SyscallMonitor::answer_file_call(const WaitingCall& waiting) {
  if (waiting.is_root() && emulate(waiting)) return;
  copy_foreign_files(waiting, paths_.zones(), confinement_.ids_of(User::user));
  paths_.consider(waiting);
}

void SyscallMonitor::advance(const Watches& watches) {
  lease_watchdog_.advance();
  // This runs before a command's exit is reported, so its last file has its owner by then.
  new_files_.record();
  std::erase_if(listeners_, [&](const std::shared_ptr<Listener>& listener) {
    const int events = watches.events(listener->fd.get());
    // POLLHUP without POLLIN means that the last process using this filter has ended.
    if ((events & POLLIN) == 0) return (events & POLLHUP) != 0;
    if (const auto waiting = WaitingCall::receive(listener)) answer(*waiting);
    return false;
  });
  if (watches.ready(resolver_.socket())) resolver_.answer_one(allow_);
  if (watches.ready(handover_.ours.get())) take_listeners();
  dialler_.advance();
}

}  // namespace carrel::guest
