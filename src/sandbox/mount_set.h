#pragma once

#include <functional>
#include <map>

#include "backends/interface/runtime.h"

namespace carrel {

// Attaches one sandbox's mounts, and remembers the source that each was made from. Only one change
// may be under way at a time, which BoundaryEnforcer ensures.
class MountSet {
 public:
  using EndSandbox = std::function<void(const std::string& cause)>;

  MountSet(Loop& loop, std::shared_ptr<Machine> machine, EndSandbox end_sandbox)
      : loop_(loop), machine_(std::move(machine)), end_sandbox_(std::move(end_sandbox)) {}

  // Changes the mounts of `in_force` into those of `wanted`, and updates `wanted` to what was
  // attached. `sources` has the source of each wanted mount. Ends the sandbox if only a part of the
  // change could be made. `approved` may be null.
  Task<Result<>> apply(Boundary* wanted, std::vector<MountSource> sources, const Boundary* in_force,
                       const Addition* approved);
  // The mount must have been attached.
  const MountSource& source_of(const HostMount& mount) const { return sources_.at(mount.target); }
  // Watches the host's folders in which a new file could need a guard.
  void watch_sources(std::span<const HostMount> mounts, bool even_if_same,
                     const Machine::FolderListener& listener);

 private:
  Task<Result<>> apply_mount(HostMount mount, const MountSource* source,
                             std::vector<HostMount>* reached);
  struct PendingMount {
    SideTask task;
    std::shared_ptr<Result<>> result;
  };
  PendingMount start_mount(const HostMount& mount, const MountSource& source);
  std::map<std::string, PendingMount> start_toolchains(std::span<const HostMount> mounts,
                                                       std::span<const MountSource> sources,
                                                       const Boundary* in_force);
  Task<Result<HostMount>> attach_toolchain(HostMount mount, const MountSource* source,
                                           std::vector<HostMount>* reached,
                                           const Boundary* in_force, const PendingMount* started);

  Loop& loop_;
  std::shared_ptr<Machine> machine_;
  EndSandbox end_sandbox_;
  // Keyed by the mount's target.
  std::map<std::string, MountSource> sources_;
  std::vector<std::string> watched_folders_;
};

}  // namespace carrel
