#include "programs/guest/confinement.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <array>
#include <set>

#include <poll.h>
#include "lib/base/capabilities.h"
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "programs/guest/bare.h"
#include "programs/guest/processes.h"
#include "protocol/codec.h"
#include "protocol/launcher_calls.h"

namespace carrel::guest {
namespace {

std::unexpected<Error> cannot_join(int number) {
  return fail(Code::unenforceable,
              fail_errno("join the sandbox's cgroup", {}, number).error().message,
              "nothing was run; see `carrel doctor`");
}

}  // namespace

Result<Confinement> Confinement::adopt() {
  Confinement confinement;
  confinement.control_.reset(wire::kGuestControl);
  if (::fcntl(wire::kGuestRootNamespace, F_GETFD) >= 0) {
    confinement.root_namespace_.reset(wire::kGuestRootNamespace);
  }
  // Opened now, before any workload could have put something else at that path.
  CARREL_TRY(confinement.null_device_, open_path("/dev/null", O_RDONLY));
  // No call may start before the default limits have come.
  pollfd first{confinement.control_.get(), POLLIN, 0};
  if (!is_bare() && (::poll(&first, 1, -1) != 1 || (first.revents & POLLHUP) != 0))
    return fail(Code::protocol_error, "the launcher sent no limits");
  CARREL_CHECK(confinement.take_new_groups());
  return confinement;
}

Result<> Confinement::take_new_groups() {
  for (;;) {
    std::array<char, 16384> buffer;
    std::vector<Fd> files;
    const ssize_t count = receive_with_descriptors(control_.get(), buffer, files);
    if (count == 0 || (count < 0 && errno == EAGAIN)) break;
    const auto message =
        wire::decode<wire::SetLimits>({buffer.data(), count < 0 ? 0 : static_cast<size_t>(count)});
    // No limit can be enforced without the cgroup files. Exiting ends the sandbox, and the next
    // call starts a new one.
    if (!message) ::_exit(1);
    if (message->has_oom_counter && !files.empty()) {
      oom_counter_ = std::move(files.back());
      files.pop_back();
    }
    limits_ = message->limits;
    setup_ = message->setup;
    join_files_ = std::move(files);
    all_inside_ = join_files_.empty();
  }
  if (!all_inside_) CARREL_CHECK(move_running_processes());
  all_inside_ = true;
  return {};
}

Result<> Confinement::move_running_processes() const {
  std::set<pid_t> moved;
  // A process may fork before it is moved, so the scan repeats. Children of moved processes are
  // already inside the cgroups, so even a busy sandbox needs only a few rounds.
  for (int round = 0; round < 8; ++round) {
    const size_t before = moved.size();
    for (const pid_t process : list_workloads()) {
      for (const pid_t thread : list_threads(process)) {
        if (!moved.insert(thread).second) continue;
        for (const Fd& file : join_files_) {
          const int error = write_fully(file.get(), concat(thread));
          if (error != 0 && error != ESRCH) return cannot_join(error);
        }
      }
    }
    if (moved.size() == before) break;
  }
  return {};
}

Result<> Confinement::enter(wire::Actor actor, bool renews_mark) const {
  for (const Fd& file : join_files_) {
    if (const int error = write_fully(file.get(), "0")) return cannot_join(error);
  }
  if (renews_mark && has_limits() && ::unshare(CLONE_NEWCGROUP) != 0) return cannot_join(errno);
  CARREL_CHECK(become(is_root(actor) ? wire::Actor::root : actor));
  // This comes after the change of ids, which past the limit would make the exec fail.
  rlimit processes{};
  if (limits_.processes == 0 || ::getrlimit(RLIMIT_NPROC, &processes) != 0) return {};
  processes.rlim_cur = processes.rlim_max = std::min<rlim_t>(processes.rlim_cur, limits_.processes);
  if (::setrlimit(RLIMIT_NPROC, &processes) != 0) return fail_errno("limit the processes");
  return {};
}

Result<> Confinement::become(wire::Actor actor) const {
  if (is_bare() && actor == wire::Actor::root) return {};
  // In other sandboxes the launcher clears the groups and sets no_new_privs. A bare guest must do
  // so itself, because vendors' images give this user passwordless sudo.
  if (is_bare() &&
      (::syscall(SYS_setgroups, 0, nullptr) != 0 || ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0))
    return fail_errno("become the sandbox's user");
  if (actor == wire::Actor::root) {
    if (root_namespace_ && ::setns(root_namespace_.get(), CLONE_NEWUSER) != 0) {
      return fail_errno("become root of the sandbox");
    }
    CARREL_CHECK(limit_capabilities_to(kRootCapabilities));
    return set_capabilities(kRootCapabilities, 0);
  }
  const uint64_t kept = actor == wire::Actor::unhindered_user ? kFileCapabilities : 0;
  if (kept != 0 && ::prctl(PR_SET_KEEPCAPS, 1) != 0) return fail_errno("keep capabilities");
  // Raw system calls, because glibc's wrappers consult a thread list that is stale after a raw
  // clone.
  const Account& user = setup_.user;
  if (!root_namespace_ &&
      (::syscall(SYS_setgroups, user.other_groups.size(), user.other_groups.data()) != 0 ||
       ::syscall(SYS_setresgid, user.group, user.group, user.group) != 0 ||
       ::syscall(SYS_setresuid, user.id, user.id, user.id) != 0)) {
    return fail_errno("become the sandbox's user");
  }
  // Changing ids resets the dumpable flag to fs.suid_dumpable, and this child still holds the
  // guest's descriptors.
  ::prctl(PR_SET_DUMPABLE, 0);
  return set_capabilities(kept, 0);
}

Owner Confinement::ids_of(User user) const {
  return user == User::root && !root_namespace_ ? Owner()
                                                : Owner{setup_.user.id, setup_.user.group};
}

uint64_t Confinement::oom_kills() const {
  if (!oom_counter_) return 0;
  std::array<char, 512> buffer;
  const ssize_t count = ::pread(oom_counter_.get(), buffer.data(), buffer.size(), 0);
  if (count <= 0) return 0;
  return keyed_number({buffer.data(), static_cast<size_t>(count)}, "oom_kill ").value_or(0);
}

void wait_at_gate(const Fd& gate) {
  pollfd hangup{.fd = gate.get(), .events = 0, .revents = 0};
  while (::poll(&hangup, 1, -1) < 0 && errno == EINTR) {
  }
}

}  // namespace carrel::guest
