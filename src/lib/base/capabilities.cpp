#include "lib/base/capabilities.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

namespace carrel {

Result<> set_capabilities(uint64_t held, uint64_t inheritable) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, 2> halves{};
  for (auto& half : halves) {
    half.effective = half.permitted = static_cast<uint32_t>(held);
    half.inheritable = static_cast<uint32_t>(inheritable);
    held >>= 32U;
    inheritable >>= 32U;
  }
  if (::syscall(SYS_capset, &header, halves.data()) != 0) return fail_errno("set capabilities");
  return {};
}

Result<> limit_capabilities_to(uint64_t allowed) {
  for (unsigned number = 0; number < 64; ++number) {
    if ((allowed & capability_set(number)) != 0 || ::prctl(PR_CAPBSET_DROP, number) == 0) continue;
    if (errno == EINVAL) break;  // past the last capability that this kernel knows
    return fail_errno("drop a capability");
  }
  return {};
}

Result<> keep_capabilities_across_exec(uint64_t kept) {
  CARREL_CHECK(set_capabilities(kept, kept));
  for (unsigned number = 0; number < 64; ++number) {
    if ((kept & capability_set(number)) != 0 &&
        ::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0) != 0) {
      return fail_errno("keep a capability");
    }
  }
  return {};
}

}  // namespace carrel
