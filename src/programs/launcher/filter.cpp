#include "programs/launcher/filter.h"

#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <memory>
#include <vector>

#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::launcher {
namespace {

// Names that this architecture or this libseccomp lacks are skipped, and so stay denied.
constexpr std::string_view kAllowed =
    // Files
    "access chdir chmod chown chroot close close_range copy_file_range creat dup dup2 dup3 "
    "faccessat "
    "faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat fcntl "
    "fdatasync "
    "flock fstat fstatfs fsync ftruncate futimesat getcwd getdents getdents64 ioctl lchown link "
    "linkat lseek lstat mkdir mkdirat mknod mknodat newfstatat open openat openat2 pipe pipe2 "
    "pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink readlinkat readv "
    "rename renameat renameat2 rmdir sendfile splice stat statfs statx symlink symlinkat sync "
    "sync_file_range syncfs tee truncate umask unlink unlinkat utime utimensat utimes write writev "
    "fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr "
    "lremovexattr lsetxattr removexattr setxattr "
    // Waiting
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
    "futex "
    "futex_waitv get_robust_list inotify_add_watch inotify_init inotify_init1 inotify_rm_watch "
    "io_cancel io_destroy io_getevents io_pgetevents io_setup io_submit poll ppoll pselect6 select "
    "set_robust_list "
    // Memory
    "brk get_mempolicy madvise mbind membarrier memfd_create mincore mlock mlock2 mlockall mmap "
    "mprotect mremap msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect "
    "set_mempolicy "
    // Processes. ptrace is allowed for debuggers; the kernel does not let a workload trace the
    // guest.
    "arch_prctl capget capset execve execveat exit exit_group fork getcpu getegid geteuid getgid "
    "getgroups getpgid getpgrp getpid getppid getpriority getresgid getresuid getrlimit getrusage "
    "getsid gettid getuid ioprio_get ioprio_set landlock_add_rule landlock_create_ruleset "
    "landlock_restrict_self pidfd_getfd pidfd_open prctl process_vm_readv process_vm_writev ptrace "
    "rseq "
    "sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam "
    "sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam "
    "sched_setscheduler sched_yield seccomp set_tid_address setfsgid setfsuid setgid setgroups "
    "setpgid setpriority setregid setresgid setresuid setreuid setrlimit setsid setuid vfork wait4 "
    "waitid "
    // Signals
    "kill pause pidfd_send_signal restart_syscall rt_sigaction rt_sigpending rt_sigprocmask "
    "rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack "
    "signalfd signalfd4 tgkill tkill "
    // Time and the system
    "alarm clock_getres clock_gettime clock_nanosleep getitimer getrandom gettimeofday nanosleep "
    "setitimer sysinfo time timer_create timer_delete timer_getoverrun timer_gettime timer_settime "
    "timerfd_create timerfd_gettime timerfd_settime times uname "
    // Sockets, and IPC within the sandbox's namespace
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
    "recvmsg "
    "sendmmsg sendmsg sendto setsockopt shutdown mq_getsetattr mq_notify mq_open mq_timedreceive "
    "mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd semctl semget semop semtimedop shmat "
    "shmctl "
    "shmdt shmget";

// Unlisted calls fail with ENOSYS, which makes programs fall back to an older call. These calls
// have no fallback, so they fail with EPERM, which is the more accurate message for a person.
constexpr std::string_view kNotPermitted = "mount umount2 sethostname reboot";

class Rules {
 public:
  explicit Rules(scmp_filter_ctx context) : context_(context) {}
  int error() const { return error_; }

  void add(uint32_t action, std::string_view name,
           const std::vector<scmp_arg_cmp>& conditions = {}) {
    const int number = seccomp_syscall_resolve_name(std::string(name).c_str());
    if (number < 0 || error_ != 0) return;
    error_ = -seccomp_rule_add_array(context_, action, number,
                                     static_cast<unsigned>(conditions.size()), conditions.data());
  }
  void allow(std::string_view name, const std::vector<scmp_arg_cmp>& conditions) {
    add(SCMP_ACT_ALLOW, name, conditions);
  }

 private:
  scmp_filter_ctx context_;
  int error_ = 0;
};

scmp_arg_cmp equals(unsigned argument, uint64_t value) {
  return {.arg = argument, .op = SCMP_CMP_EQ, .datum_a = value, .datum_b = 0};
}

scmp_arg_cmp masked(unsigned argument, uint64_t mask, uint64_t value) {
  return {.arg = argument, .op = SCMP_CMP_MASKED_EQ, .datum_a = mask, .datum_b = value};
}

void add_conditional_rules(Rules& rules) {
  constexpr uint64_t kInt = 0xFFFFFFFF;
  // New namespaces are denied, because the capabilities they grant expose much of the kernel. The
  // exception is cgroup namespaces, which the guest needs and a workload lacks the capability to
  // create. clone3 passes its flags in memory that seccomp cannot read, so it fails with ENOSYS.
  constexpr uint64_t kNamespaces =
      CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS;
  rules.allow("clone", {masked(0, kNamespaces, 0)});
  rules.allow("unshare", {equals(0, CLONE_NEWCGROUP)});
  rules.add(SCMP_ACT_ERRNO(EPERM), "unshare", {masked(0, CLONE_NEWUSER | CLONE_NEWCGROUP, 0)});
  for (const uint64_t kind : {CLONE_NEWNS, CLONE_NEWNET, CLONE_NEWPID, CLONE_NEWIPC, CLONE_NEWUTS})
    rules.add(SCMP_ACT_ERRNO(EPERM), "clone", {masked(0, CLONE_NEWUSER | kind, kind)});
  // This filter has no listener, so these fail too. An errno would take precedence over the
  // guest's filter, and the guest could not report the attempt.
  for (const std::string_view name : {"clone", "unshare"})
    rules.add(SCMP_ACT_NOTIFY, name, {masked(0, CLONE_NEWUSER, CLONE_NEWUSER)});
  rules.allow("setns", {equals(1, CLONE_NEWUSER)});
  rules.allow("setns", {equals(1, CLONE_NEWCGROUP)});

  // Other socket families are denied. AF_VSOCK, for example, is not confined by a network
  // namespace.
  for (const int family : {AF_UNIX, AF_INET, AF_INET6})
    rules.allow("socket", {masked(0, kInt, family)});
  for (const int protocol : {NETLINK_ROUTE, NETLINK_SOCK_DIAG}) {
    rules.allow("socket", {masked(0, kInt, AF_NETLINK), masked(2, kInt, protocol)});
  }
  // A kernel without auditing answers EPROTONOSUPPORT. On any other error, useradd and PAM give up.
  rules.add(SCMP_ACT_ERRNO(EPROTONOSUPPORT), "socket",
            {masked(0, kInt, AF_NETLINK), masked(2, kInt, NETLINK_AUDIT)});
  rules.allow("socketpair", {masked(0, kInt, AF_UNIX)});

  for (const uint64_t persona : {uint64_t{PER_LINUX}, uint64_t{ADDR_NO_RANDOMIZE}, kInt}) {
    rules.allow("personality", {masked(0, kInt, persona)});
  }

  // A process with the guest's uid could set the guest's resource limits, and a CPU limit would
  // kill the guest. So the target must not be PID 1: it must be 0, or have a bit other than the
  // lowest set.
  rules.allow("prlimit64", {masked(0, kInt, 0)});
  for (uint64_t bit = 2; bit <= (1U << 22U); bit *= 2)
    rules.allow("prlimit64", {masked(0, bit, bit)});
}

}  // namespace

Result<Filter> compile_filter() {
  const std::unique_ptr<void, decltype(&seccomp_release)> context(
      seccomp_init(SCMP_ACT_ERRNO(ENOSYS)), seccomp_release);
  if (!context) return fail(Code::provider_unavailable, "libseccomp could not start");
  // The 32-bit and x32 ABIs number their system calls differently, so a process that uses them is
  // killed.
  seccomp_attr_set(context.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
  seccomp_attr_set(context.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2);  // a binary search, not a list

  Rules rules(context.get());
  for (const std::string_view name : split(kAllowed, ' ')) rules.add(SCMP_ACT_ALLOW, name);
  for (const std::string_view name : split(kNotPermitted, ' '))
    rules.add(SCMP_ACT_ERRNO(EPERM), name);
  add_conditional_rules(rules);
  if (rules.error() != 0) return fail_errno("build the seccomp filter", {}, rules.error());

  const Fd memory(::memfd_create("filter", MFD_CLOEXEC));
  if (!memory) return fail_errno("build the seccomp filter");
  if (const int error = -seccomp_export_bpf(context.get(), memory.get())) {
    return fail_errno("export the seccomp filter", {}, error);
  }
  ::lseek(memory.get(), 0, SEEK_SET);
  CARREL_TRY(std::string instructions,
             read_to_end(memory.get(), BPF_MAXINSNS * sizeof(sock_filter)));
  return Filter{std::move(instructions)};
}

bool load_filter(const Filter& filter) {
  const sock_fprog program{
      .len = static_cast<unsigned short>(filter.instructions.size() / sizeof(sock_filter)),
      .filter = reinterpret_cast<sock_filter*>(const_cast<char*>(filter.instructions.data()))};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0;
}

}  // namespace carrel::launcher
