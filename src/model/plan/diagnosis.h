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
    // Sandboxes work, but something cannot be had.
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
// A limit of the kernel's that live sandboxes count against.
struct Ceiling {
  std::string name;
  uint64_t limit = 0;
  // What an idle sandbox takes of it.
  uint64_t each = 1;
  // Says how to raise it.
  std::string fix;

  // Leaves some for the daemon itself, its pools and its callers.
  uint64_t sandboxes() const { return (limit - std::min<uint64_t>(limit, 64)) / each; }
};
// Names the lowest.
Finding diagnose_room(std::span<const Ceiling> ceilings);

Finding diagnose_users(const HostIds& ids);
Finding diagnose_usr(const MachineFacts& facts);

}  // namespace carrel
