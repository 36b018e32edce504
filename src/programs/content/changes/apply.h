#pragma once

#include <functional>

#include "programs/content/changes/differences.h"

namespace carrel::changes {

struct Apply {
  std::span<const MountChanges> mounts;
  // Whether a difference is to go to the host, or to leave the upper layer if it is no change.
  std::function<bool(const MountChanges&, const Difference&)> takes;
  // In a conflict, the sandbox's version wins.
  bool force = false;
  // Only find the conflicts.
  bool is_trial = false;
  // The overlays are mounted, so their upper layers must keep what the host has been given.
  bool keeps_upper = false;
  std::string conversation;
  std::string journal;
  std::string obsolete;
};

struct Applied {
  // The sandbox's hard links that the host has got as files of their own.
  std::vector<std::string> separated_links;
};

// Writes the differences to the host, or fails with `conflict`. Whatever the result, the caller
// must then close the overlays and conclude() the journal.
Result<Applied> apply(const Apply& request);

}  // namespace carrel::changes
