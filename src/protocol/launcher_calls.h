#pragma once

#include <string>
#include <variant>
#include <vector>

#include "model/plan/mount_plan.h"
#include "model/plan/plan.h"

namespace carrel::wire {

// Steps that the launcher performs in its own mount namespace, from which every sandbox starts.
struct Prepare {
  std::vector<Step> steps;
  CARREL_FIELDS(steps)
};

// Tries each kernel feature separately. The reply is a list of Feature.
struct Probe {
  CARREL_FIELDS()
};
struct Feature {
  std::string name;
  std::string problem;  // empty if it works
  CARREL_FIELDS(name, problem)
};

// A Plan comes with the guest's end of its stream attached. Its reply is sent when the sandbox has
// ended, and is a sentence that says how. A `started` frame before that has the guest's pid. An
// `eof` frame asks the launcher to end the sandbox.
using LauncherCall =
    std::variant<Plan, LimitPlan, Prepare, Probe, MountPlan, RefreshPlan, ViewPlan>;

// The descriptors that the launcher starts with.
inline constexpr int kLauncherStream = 0;
inline constexpr int kLauncherFolder = 3;
inline constexpr int kLauncherLock = 4;

// With this argument, a folder and a command, the launcher runs and supervises an MCP server on the
// host.
inline constexpr std::string_view kKeepServer = "--keep";
inline constexpr int kKeeperLifeline = 3;

// The descriptors that a guest starts with. Only the stream exists on every provider.
inline constexpr int kGuestStream = 0;
inline constexpr int kGuestControl = 3;
inline constexpr int kGuestRootNamespace = 4;

// For a cloud machine: the folder that holds all of Carrel's files there, and the one argument that
// the guest is started with.
inline constexpr std::string_view kRentedFolder = "/var/lib/carrel-host";
inline constexpr std::string_view kServeBare = "--serve-bare";

// Sent by the launcher to a guest, on the control socket: once at the start, and again for each
// LimitPlan. Attached are the files through which processes join the sandbox's cgroups, followed by
// the OOM counter if there is one.
struct SetLimits {
  bool has_oom_counter = false;
  GuestLimits limits;
  GuestSetup setup;
  CARREL_FIELDS(has_oom_counter, limits, setup)
};

}  // namespace carrel::wire
