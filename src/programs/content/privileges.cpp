#include "programs/content/privileges.h"

#include <sched.h>
#include <seccomp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "lib/base/capabilities.h"
#include "lib/base/text.h"

namespace carrel::content {
namespace {

constexpr uint64_t kPowerOverFiles =
    capability_set(CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID, CAP_LEASE, CAP_SETFCAP);

// These need no capability, or give one in a new namespace.
constexpr std::string_view kDeniedCalls =
    "execve execveat fork vfork ptrace process_vm_readv process_vm_writev pidfd_open pidfd_getfd "
    "pidfd_send_signal kill tkill rt_sigqueueinfo rt_tgsigqueueinfo unshare setns bpf "
    "perf_event_open "
    "userfaultfd io_uring_setup keyctl add_key request_key shmget msgget semget listen";

Result<> keep_only_power_over_files() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> held{};
  if (::syscall(SYS_capget, &header, held.data()) != 0) return fail_errno("read capabilities");
  return set_capabilities(held[0].permitted & kPowerOverFiles, 0);
}

}  // namespace

Result<> drop_privileges(Reach reach) {
  CARREL_CHECK(keep_only_power_over_files());
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                 seccomp_release);
  int error = filter ? 0 : -ENOMEM;
  const auto deny = [&](std::string_view name, uint32_t number,
                        std::initializer_list<scmp_arg_cmp> conditions) {
    const int call = seccomp_syscall_resolve_name(std::string(name).c_str());
    if (error == 0 && call >= 0)
      error = seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(number), call,
                                     static_cast<unsigned>(conditions.size()), conditions.begin());
  };
  for (const std::string_view name : split(kDeniedCalls, ' ')) deny(name, EPERM, {});
  // Threads are allowed. clone3 has its flags in memory, and on ENOSYS the C library uses clone.
  deny("clone3", ENOSYS, {});
  deny("clone", EPERM, {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, 0}});
  deny("tgkill", EPERM, {{0, SCMP_CMP_NE, static_cast<uint64_t>(::getpid()), 0}});
  constexpr uint64_t kInt = 0xFFFFFFFF;
  if (reach == Reach::files) {
    deny("socket", EACCES, {});
    deny("socketpair", EACCES, {});
  } else {
    deny("socket", EACCES, {{0, SCMP_CMP_MASKED_EQ, kInt, AF_UNIX}});
    deny("socket", EACCES, {{0, SCMP_CMP_MASKED_EQ, kInt, AF_VSOCK}});
    // One of a pair of datagram sockets could be connected elsewhere.
    deny("socketpair", EACCES, {{1, SCMP_CMP_MASKED_EQ, SOCK_DGRAM, SOCK_DGRAM}});
  }
  if (error == 0) error = seccomp_load(filter.get());
  return error == 0 ? Result<>() : fail_errno("load a seccomp filter", {}, -error);
}

}  // namespace carrel::content
