#pragma once

#include <set>
#include <string>

#include "lib/base/fd.h"
#include "model/plan/plan.h"
#include "programs/launcher/filter.h"

namespace carrel::launcher {

// The launcher's handle on PID 1 of one sandbox. The launcher is its parent, so the pid stays valid
// until the launcher reaps it.
class SandboxProcess {
 public:
  static Result<SandboxProcess> launch(const Plan& plan, const Fd& stream, const Filter& filter);

  pid_t pid() const { return pid_; }
  const std::string& name() const { return name_; }

  Result<> limit(const LimitPlan& plan);
  void kill() const;

  // Call this after the process has been reaped. Removes its cgroups, and returns how it ended, or
  // an error if the guest never started.
  Result<std::string> finish(int status) const;

 private:
  Result<> make_groups(const LimitPlan& plan);
  void remove_groups() const;
  Result<> tell_guest(const LimitPlan& plan, std::span<const std::string> join_files) const;

  std::string name_;
  GuestSetup setup_;
  pid_t pid_ = 0;
  Fd control_;
  std::set<std::string> groups_;
};

}  // namespace carrel::launcher
