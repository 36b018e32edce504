#pragma once

#include <linux/capability.h>

#include <cstdint>

#include "lib/base/result.h"

namespace carrel {

template <class... Number>
constexpr uint64_t capability_set(Number... number) {
  return ((uint64_t{1} << static_cast<unsigned>(number)) | ...);
}

// The capabilities of `--user root` within the sandbox's user namespace: enough to install
// packages.
inline constexpr uint64_t kRootCapabilities =
    capability_set(CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID, CAP_KILL, CAP_SETGID,
                   CAP_SETUID, CAP_SETPCAP, CAP_NET_BIND_SERVICE, CAP_SYS_CHROOT);

// The capabilities that let a file call ignore owners and modes, as root does.
inline constexpr uint64_t kFileCapabilities = capability_set(CAP_DAC_OVERRIDE, CAP_FOWNER);

// The guest needs two more than root, to mark and find processes. Holding more capabilities than
// any workload also helps to keep a workload from tracing the guest or changing its scheduling.
inline constexpr uint64_t kGuestCapabilities =
    kRootCapabilities | capability_set(CAP_SYS_ADMIN, CAP_SYS_PTRACE);

// Sets the permitted and effective sets to `held`.
Result<> set_capabilities(uint64_t held, uint64_t inheritable);

// Drops every capability outside `allowed` from the bounding set.
Result<> limit_capabilities_to(uint64_t allowed);

// Makes the capabilities in `kept` ambient, so that they survive exec even if our uid is not 0.
Result<> keep_capabilities_across_exec(uint64_t kept);

}  // namespace carrel
