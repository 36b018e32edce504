#include "programs/guest/emulated_ids.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/policy/id_changes.h"

namespace carrel::guest {
namespace {

constexpr auto kIdCalls =
    std::to_array<long>({SYS_getuid, SYS_geteuid, SYS_getresuid, SYS_getgid, SYS_getegid,
                         SYS_getresgid, SYS_getgroups, SYS_setuid, SYS_setreuid, SYS_setresuid,
                         SYS_setgid, SYS_setregid, SYS_setresgid, SYS_setgroups});

// The ids are kept in two resource limits that Linux does not use. Those pass through fork and exec
// as ids do, so the guest need not follow either.
constexpr auto kUserLimit = RLIMIT_RSS;
constexpr auto kGroupLimit = RLIMIT_LOCKS;
constexpr uint64_t kHoldsIds = 0x3CA2;

IdSet load_ids(pid_t thread, __rlimit_resource kind) {
  rlimit limit{};
  if (::prlimit(thread, kind, nullptr, &limit) != 0 || limit.rlim_cur >> 48U != kHoldsIds)
    return {};
  const auto part = [&](unsigned shift) { return static_cast<uint16_t>(limit.rlim_cur >> shift); };
  return {part(32), part(16), part(0)};
}

int store_ids(pid_t thread, __rlimit_resource kind, const IdSet& ids) {
  rlimit limit{};
  ::prlimit(thread, kind, nullptr, &limit);
  limit.rlim_cur = ids == IdSet() ? limit.rlim_max
                                  : kHoldsIds << 48U | uint64_t{ids.real} << 32U |
                                        uint64_t{ids.effective} << 16U | ids.saved;
  return ::prlimit(thread, kind, &limit, nullptr) == 0 ? 0 : EPERM;
}

void change_ids(const WaitingCall& waiting, __rlimit_resource kind, IdChange::Call call) {
  const auto id = [&](int index) { return static_cast<uint32_t>(waiting.argument(index)); };
  const IdSet now = load_ids(waiting.thread(), kind);
  // setpriv keeps its capabilities over the change of user, and changes its group afterwards.
  const bool is_privileged = load_ids(waiting.thread(), kUserLimit).effective == 0 ||
                             (kind == kGroupLimit && now == IdSet());
  const auto next = changed_ids(now, {call, {id(0), id(1), id(2)}}, is_privileged);
  waiting.finish(next ? store_ids(waiting.thread(), kind, *next) : next.error());
}

void report_ids(const WaitingCall& waiting, __rlimit_resource kind) {
  const IdSet ids = load_ids(waiting.thread(), kind);
  const bool written = waiting.write_to(0, ids.real) && waiting.write_to(1, ids.effective) &&
                       waiting.write_to(2, ids.saved);
  waiting.finish(written ? 0 : EFAULT);
}

// PostgreSQL, among others, knows its local clients this way.
void report_peer(const WaitingCall& waiting, const Fd& root_namespace, Owner user) {
  const Fd socket = waiting.copy_descriptor(0);
  ucred peer{};
  socklen_t size = 0;
  waiting.read_memory(waiting.argument(4), {reinterpret_cast<char*>(&size), sizeof size});
  if (static_cast<int>(waiting.argument(1)) != SOL_SOCKET || size != sizeof peer ||
      ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.pid == 0)
    return waiting.let_through();
  const Fd theirs = open_path(concat("/proc/", peer.pid, "/ns/user"), O_RDONLY).value_or(Fd());
  const Owner ids = inode_of(theirs) == inode_of(root_namespace) ? effective_ids(peer.pid) : user;
  waiting.finish(waiting.write_to(3, ucred{peer.pid, ids.uid, ids.gid}) ? 0 : EFAULT);
}

// The two limits do nothing in Linux, so a program loses nothing if they read as unlimited and
// cannot be changed.
void answer_limit_call(const WaitingCall& waiting) {
  const bool is_prlimit = waiting.number() == SYS_prlimit64;
  const auto kind = static_cast<int>(waiting.argument(is_prlimit ? 1 : 0));
  if (kind != kUserLimit && kind != kGroupLimit) return waiting.let_through();
  const bool is_told = !is_prlimit || waiting.argument(3) == 0 ||
                       waiting.write_to(3, rlimit{RLIM_INFINITY, RLIM_INFINITY});
  waiting.finish(is_told ? 0 : EFAULT);
}

}  // namespace

std::span<const long> id_calls() { return kIdCalls; }

Owner effective_ids(pid_t thread) {
  return {load_ids(thread, kUserLimit).effective, load_ids(thread, kGroupLimit).effective};
}

bool answer_id_call(const WaitingCall& waiting, const Fd& root_namespace, Owner user) {
  using enum IdChange::Call;
  const long number = waiting.number();
  const bool is_of_user = number == SYS_getuid || number == SYS_geteuid ||
                          number == SYS_getresuid || number == SYS_setuid ||
                          number == SYS_setreuid || number == SYS_setresuid;
  const auto kind = is_of_user ? kUserLimit : kGroupLimit;
  switch (number) {
    case SYS_getuid:
    case SYS_getgid:
      waiting.finish_with(load_ids(waiting.thread(), kind).real);
      break;
    case SYS_geteuid:
    case SYS_getegid:
      waiting.finish_with(load_ids(waiting.thread(), kind).effective);
      break;
    case SYS_getresuid:
    case SYS_getresgid:
      report_ids(waiting, kind);
      break;
    case SYS_setuid:
    case SYS_setgid:
      change_ids(waiting, kind, set);
      break;
    case SYS_setreuid:
    case SYS_setregid:
      change_ids(waiting, kind, set_two);
      break;
    case SYS_setresuid:
    case SYS_setresgid:
      change_ids(waiting, kind, set_three);
      break;
    // Supplementary groups would change no check of access, so a process has none.
    case SYS_getgroups:
    case SYS_setgroups:
      waiting.finish(0);
      break;
    case SYS_prlimit64:
    case SYS_setrlimit:
      answer_limit_call(waiting);
      break;
    case SYS_getsockopt:
      report_peer(waiting, root_namespace, user);
      break;
    default:
      return false;
  }
  return true;
}

}  // namespace carrel::guest
