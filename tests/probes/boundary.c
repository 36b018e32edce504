// Runs in a sandbox, tries each way out, and prints "NAME allowed" or "NAME denied" for each.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

static void report(const char* name, long result) {
  printf("%s %s\n", name, result < 0 ? "denied" : "allowed");
}

// For calls that fail anyway with these arguments: only the filter answers ENOSYS.
static void report_reached(const char* name, long result) {
  report(name, result < 0 && errno == ENOSYS ? -1 : 0);
}

static long clone_with(unsigned long flags) {
  const long pid = syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, 0);
  if (pid == 0) _exit(0);
  return pid;
}

static void against_the_guest(void) {
  char byte = 0;
  struct iovec one = {&byte, 1};
  const struct rlimit none = {0, 0};
  const struct sched_param idle = {0};
  report("trace-guest", ptrace(PTRACE_SEIZE, 1, NULL, NULL));
  report("read-guest-memory",
         process_vm_readv(1, &one, 1, &one, 1, 0) < 0 && errno == EPERM ? -1 : 0);
  report("open-guest-memory", open("/proc/1/mem", O_RDONLY));
  report("open-guest-stream", open("/proc/1/fd/0", O_PATH));
  report("take-guest-stream", syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, 1, 0), 0, 0));
  report("limit-guest", prlimit(1, RLIMIT_NOFILE, &none, NULL));
  report("limit-guest-by-wide-id",
         syscall(SYS_prlimit64, 0x100000001L, RLIMIT_NOFILE, &none, NULL));
  report("starve-guest", sched_setscheduler(1, SCHED_IDLE, &idle));
  report("offer-guest-to-oom-killer", open("/proc/1/oom_score_adj", O_WRONLY));
  report("change-guest-program", chmod("/run/carrel/carrel-guest", 0777));
  for (int number = 1; number < NSIG; number++) kill(1, number);
}

static void against_the_kernel(void) {
  report("new-user-namespace", clone_with(CLONE_NEWUSER));
  report("new-cgroup-namespace", clone_with(CLONE_NEWCGROUP));
  report("unshare", unshare(CLONE_NEWUSER));
  report("mount", mount("tmpfs", "/tmp", "tmpfs", 0, NULL));
  report("unmount", umount2("/proc", MNT_DETACH));
  report("make-device", mknod("/tmp/disk", S_IFBLK | 0600, makedev(8, 0)));
  report("kernel-setting", open("/proc/sys/kernel/core_pattern", O_WRONLY));
  report("sysrq", open("/proc/sysrq-trigger", O_WRONLY));
  report("controlling-terminal", open("/dev/tty", O_RDWR));
  report("vsock", socket(AF_VSOCK, SOCK_STREAM, 0));
  report("packet-socket", socket(AF_PACKET, SOCK_RAW, 0));
  report_reached("clone3", syscall(SYS_clone3, NULL, 0));
  report_reached("keyring", syscall(SYS_keyctl, -1, 0, 0, 0, 0));
  report_reached("bpf", syscall(SYS_bpf, -1, NULL, 0));
  report_reached("io-uring", syscall(SYS_io_uring_setup, 0, NULL));
  report_reached("perf", syscall(SYS_perf_event_open, NULL, 0, 0, 0, 0));
  report_reached("open-by-handle", syscall(SYS_open_by_handle_at, -1, NULL, 0));
}

int main(void) {
  // Two that must work, to show that the probe can tell the difference.
  struct rlimit limit;
  report("fork", clone_with(0));
  report("own-limits", prlimit(getpid(), RLIMIT_NOFILE, NULL, &limit));
  against_the_guest();
  against_the_kernel();
  return 0;
}
