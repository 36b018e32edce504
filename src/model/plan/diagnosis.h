#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "model/plan/machine.h"

namespace carrel {

// One line of `carrel doctor`.
struct Finding {
  enum class Verdict : uint8_t {
    ok,
    // Sandboxes work, but some feature is unavailable.
    limited,
    failed,
  };
  std::string name;
  Verdict verdict = Verdict::ok;
  std::string detail;
  std::string fix;
};

std::string_view verdict_name(Finding::Verdict verdict);

namespace feature {
inline constexpr std::string_view kUserNamespaces = "user namespaces";
inline constexpr std::string_view kOtherNamespaces = "other namespaces";
inline constexpr std::string_view kMounts = "mounts";
inline constexpr std::string_view kProc = "private /proc";
inline constexpr std::string_view kOverlay = "overlayfs";
inline constexpr std::string_view kSeccomp = "seccomp";
inline constexpr std::string_view kSeccompListener = "seccomp listener";
}  // namespace feature

// The settings that are known to switch user namespaces off.
struct NamespaceSettings {
  bool apparmor_restricts = false;
  bool unprivileged_clone_off = false;
  bool none_allowed = false;
};

// `problem` is empty for a feature that works.
Finding diagnose_feature(std::string_view name, std::string problem,
                         const NamespaceSettings& settings);
// A kernel limit that live sandboxes count against.
struct Ceiling {
  std::string name;
  uint64_t limit = 0;
  // How much of the limit an idle sandbox uses.
  uint64_t each = 1;
  // Tells the user how to raise the limit.
  std::string fix;

  // How many idle sandboxes fit, after a reserve for the daemon itself, its pools and its callers.
  uint64_t sandboxes() const { return (limit - std::min<uint64_t>(limit, 64)) / each; }
};
// Reports the ceiling that allows the fewest sandboxes.
Finding diagnose_room(std::span<const Ceiling> ceilings);

Finding diagnose_default_limits(const MachineFacts& facts);
Finding diagnose_users(const HostIds& ids);
Finding diagnose_usr(const MachineFacts& facts);

}  // namespace carrel
