#include "programs/guest/watched_calls.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <sys/resource.h>
#include <algorithm>
#include <bit>
#include <cstddef>

#include "programs/guest/emulated_ids.h"
#include "programs/guest/emulated_owners.h"

namespace carrel::guest {
namespace {

constexpr long kFchmodat2 = 452;
// SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV, which older headers lack.
constexpr unsigned long kRestartBeforeReceive = 1UL << 6U;

constexpr auto kPathCalls = std::to_array<PathCall>({
    {.number = SYS_openat, .first = {0, 1}, .open_flags = 2},
    // openat2's flags are in a struct that the argument points to.
    {.number = SYS_openat2, .first = {0, 1}, .open_flags = 2},
    {SYS_mkdirat, {0, 1, Act::make_folder}},
    {SYS_mknodat, {0, 1, Act::create}},
    {SYS_symlinkat, {1, 2, Act::create}},
    {.number = SYS_linkat,
     .first = {0, 1, Act::link_to},
     .second = {2, 3, Act::create},
     .at_flags = 4},
    {SYS_unlinkat, {0, 1, Act::remove}},
    {SYS_renameat2, {0, 1, Act::move_away}, {2, 3, Act::replace}},
    {SYS_truncate, {-1, 0, Act::write, true}},
    {SYS_fchmodat, {0, 1, Act::change, true}},
    {.number = kFchmodat2, .first = {0, 1, Act::change, true}, .at_flags = 3},
    {.number = SYS_fchownat, .first = {0, 1, Act::change, true}, .at_flags = 4},
    {.number = SYS_utimensat, .first = {0, 1, Act::change, true}, .at_flags = 3},
    {SYS_setxattr, {-1, 0, Act::change, true}},
    {SYS_lsetxattr, {-1, 0, Act::change}},
    {SYS_removexattr, {-1, 0, Act::change, true}},
    {SYS_lremovexattr, {-1, 0, Act::change}},
#ifdef SYS_renameat
    {SYS_renameat, {0, 1, Act::move_away}, {2, 3, Act::replace}},
#endif
#ifdef SYS_open
    {.number = SYS_open, .first = {-1, 0}, .open_flags = 1},
    {SYS_creat, {-1, 0, Act::write_or_create, true}},
    {SYS_mkdir, {-1, 0, Act::make_folder}},
    {SYS_mknod, {-1, 0, Act::create}},
    {SYS_symlink, {-1, 1, Act::create}},
    {SYS_link, {-1, 0, Act::link_to}, {-1, 1, Act::create}},
    {SYS_unlink, {-1, 0, Act::remove}},
    {SYS_rmdir, {-1, 0, Act::remove}},
    {SYS_rename, {-1, 0, Act::move_away}, {-1, 1, Act::replace}},
    {SYS_chmod, {-1, 0, Act::change, true}},
    {SYS_chown, {-1, 0, Act::change, true}},
    {SYS_lchown, {-1, 0, Act::change}},
    {SYS_utime, {-1, 0, Act::change, true}},
    {SYS_utimes, {-1, 0, Act::change, true}},
#endif
});

constexpr auto kModeCalls = std::to_array<ModeCall>({
    {SYS_fchmod, 0, -1, 1},
    {SYS_fchmodat, 0, 1, 2},
    {kFchmodat2, 0, 1, 2},
#ifdef SYS_chmod
    {SYS_chmod, -1, 0, 1},
#endif
});

// Each changes the file that its first argument has open, even if only for reading. So does
// utimensat with a null path.
constexpr auto kDescriptorCalls =
    std::to_array<long>({SYS_fchmod, SYS_fchown, SYS_fsetxattr, SYS_fremovexattr});

constexpr uint32_t kSetId = S_ISUID | S_ISGID;

// Builds a seccomp BPF program directly, because libseccomp takes longer than a short command does.
// The program does not check the architecture, since the sandbox's main filter already has.
class Program {
 public:
  Program() { add(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)); }

  void notify_of(long number) {
    add(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(number), 0, 1);
    add(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
  }

  // Notifies only if the argument's lower 32 bits include one of `bits`, or pass another `test`.
  void notify_if(long number, int argument, uint32_t bits, uint16_t test = BPF_JSET) {
    add(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(number), 0, 4);
    load_argument(argument);
    add(BPF_JMP | test | BPF_K, bits, 0, 1);
    add(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
    add(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  }

  // Notifies of an open whose flags include one of `wanted`, and none of `unwanted`.
  void notify_of_open(const PathCall& call, uint32_t wanted, uint32_t unwanted) {
    add(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(call.number), 0, 5);
    load_argument(call.open_flags);
    add(BPF_JMP | BPF_JSET | BPF_K, unwanted, 2, 0);
    add(BPF_JMP | BPF_JSET | BPF_K, wanted, 0, 1);
    add(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
    add(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  }

  // Gives `action` to a call whose mode has a set-id bit. Any other goes on to the later rules. An
  // open has a mode only if it creates a file.
  void on_set_id(long number, int mode, uint32_t action, int open_flags = -1) {
    add(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(number), 0, open_flags < 0 ? 4 : 6);
    if (open_flags >= 0) {
      load_argument(open_flags);
      add(BPF_JMP | BPF_JSET | BPF_K, O_CREAT | (O_TMPFILE & ~O_DIRECTORY), 0, 3);
    }
    load_argument(mode);
    add(BPF_JMP | BPF_JSET | BPF_K, kSetId, 0, 1);
    add(BPF_RET | BPF_K, action);
    add(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr));
  }

  void refuse(long number, uint32_t error) {
    add(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(number), 0, 1);
    add(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error);
  }

  Fd load() {
    add(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    const sock_fprog program{size_, instructions_.data()};
    const auto with = [&](unsigned long flags) {
      return Fd(static_cast<int>(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                           SECCOMP_FILTER_FLAG_NEW_LISTENER | flags, &program)));
    };
    // Without these flags, a signal can fail a call that would never have waited on the host. The
    // first, from Linux 5.19, holds signals back once the guest has the call. The second, from
    // Linux 7.4, restarts a call that was interrupted earlier.
    constexpr unsigned long kKillable = SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    for (const unsigned long flags : {kKillable | kRestartBeforeReceive, kKillable}) {
      if (Fd listener = with(flags); listener || errno != EINVAL) return listener;
    }
    return with(0);
  }

 private:
  void load_argument(int argument) {
    constexpr size_t kLowerHalf = std::endian::native == std::endian::little ? 0 : 4;
    add(BPF_LD | BPF_W | BPF_ABS,
        static_cast<uint32_t>(offsetof(seccomp_data, args) + (sizeof(uint64_t) * argument) +
                              kLowerHalf));
  }

  void add(uint16_t code, uint32_t value, uint8_t if_true = 0, uint8_t if_false = 0) {
    instructions_.at(size_++) = {code, if_true, if_false, value};
  }

  std::array<sock_filter, 304> instructions_{};
  unsigned short size_ = 0;
};

// These rules read only registers, which no other thread can change.
void watch_set_id(Program& program) {
  constexpr uint32_t kRefuse = SECCOMP_RET_ERRNO | EPERM;
  for (const ModeCall& call : kModeCalls)
    program.on_set_id(call.number, call.mode, SECCOMP_RET_USER_NOTIF);
  program.on_set_id(SYS_openat, 3, kRefuse, 2);
  program.on_set_id(SYS_mknodat, 2, kRefuse);
#ifdef SYS_open
  program.on_set_id(SYS_open, 2, kRefuse, 1);
  program.on_set_id(SYS_creat, 1, kRefuse);
  program.on_set_id(SYS_mknod, 1, kRefuse);
#endif
  // Its mode is in memory. Programs fall back on openat.
  program.refuse(SYS_openat2, ENOSYS);
}

// With `emulates_ids`, NewFiles needs each call that makes a file or a folder.
void watch_path_call(Program& program, const PathCall& call, Watching what, bool emulates_ids) {
  const Act act = call.first.act;
  const bool is_open = call.open_flags >= 0;
  if (is_open && call.number != SYS_openat2 && what != Watching::reads_too) {
    const bool sees_new_files = emulates_ids || what == Watching::writes;
    const uint32_t flags = (what >= Watching::changes ? O_WRONLY | O_RDWR | O_TRUNC : 0) |
                           (sees_new_files ? O_CREAT : 0);
    if (flags != 0) program.notify_of_open(call, flags, sees_new_files ? 0 : O_EXCL);
    return;
  }
  const bool is_watched =
      what >= Watching::writes || act == Act::move_away || act == Act::link_to ||
      (what == Watching::changes && changes_the_file_itself(act)) ||
      (emulates_ids && (is_open || act == Act::make_folder || act == Act::write_or_create));
  if (!is_watched) return;
  // With a null path, utimensat acts on a file that is already open.
  call.number == SYS_utimensat ? program.notify_if(call.number, 1, UINT32_MAX)
                               : program.notify_of(call.number);
}

}  // namespace

bool changes_the_file_itself(Act act) {
  return act == Act::write || act == Act::write_or_create || act == Act::change ||
         act == Act::move_away || act == Act::link_to;
}

bool changes_an_open_file(const WaitingCall& waiting) {
  return std::ranges::count(kDescriptorCalls, waiting.number()) > 0 ||
         (waiting.number() == SYS_utimensat && waiting.argument(1) == 0);
}

const ModeCall* find_mode_call(long number) {
  const auto* found = std::ranges::find(kModeCalls, number, &ModeCall::number);
  return found != kModeCalls.end() ? found : nullptr;
}

const PathCall* find_path_call(long number) {
  const auto* found = std::ranges::find(kPathCalls, number, &PathCall::number);
  return found != kPathCalls.end() ? found : nullptr;
}

Fd watch_own_calls(const WatchedCalls& watched) {
  const auto [what, watches_set_id, emulates_ids, has_hard_links] = watched;
  Program program;
  if (watches_set_id) watch_set_id(program);
  if (emulates_ids) {
    for (const long number : owner_calls()) program.notify_of(number);
    for (const long number : id_calls()) program.notify_of(number);
    // UsrWatch needs this.
    program.notify_of(SYS_chdir);
    program.notify_if(SYS_getsockopt, 2, SO_PEERCRED, BPF_JEQ);
    // Every program reads RLIMIT_STACK as it starts, which has a lower number.
    program.notify_if(SYS_prlimit64, 1, RLIMIT_RSS, BPF_JGE);
    program.notify_if(SYS_setrlimit, 0, RLIMIT_RSS, BPF_JGE);
  } else if (what >= Watching::writes) {
    program.notify_of(SYS_fchown);
  }
  if (has_hard_links) {
    for (const long number : kDescriptorCalls) program.notify_of(number);
    program.notify_of(SYS_utimensat);
  }
  program.notify_if(SYS_clone, 0, CLONE_NEWUSER);
  program.notify_if(SYS_unshare, 0, CLONE_NEWUSER);
  program.notify_of(SYS_connect);
  program.notify_of(SYS_fallocate);
  // Only a sendto() with a nonzero address length is watched, which leaves out plain send().
  program.notify_if(SYS_sendto, 5, UINT32_MAX);
  for (const PathCall& call : kPathCalls) watch_path_call(program, call, what, emulates_ids);
  return program.load();
}

}  // namespace carrel::guest
