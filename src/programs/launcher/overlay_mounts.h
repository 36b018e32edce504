#pragma once

#include "lib/base/fd.h"
#include "model/plan/mount_plan.h"

namespace carrel::launcher {

// Makes the folders for an overlay's writes, and returns a detached, read-only copy of its source.
// If `id_map` is not null, the source's owners are mapped through that user namespace.
Result<Fd> prepare_overlay(const MountPlan& plan, const OverlayMount& overlay, const Fd* id_map);

// Returns a detached overlay on `lower`. The kernel reads and writes the layers with the rights of
// the caller, who must therefore be the sandbox's root, in a mount namespace of its own.
Result<Fd> mount_overlay(const MountPlan& plan, const OverlayMount& overlay, const Fd& lower);

// Performs the plan, and returns its reply. It changes the caller's namespaces.
Result<std::string> refresh_overlays(const RefreshPlan& plan, const Fd& sandbox);

}  // namespace carrel::launcher
