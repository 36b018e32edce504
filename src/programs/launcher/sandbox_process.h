#pragma once

#include <set>
#include <string>

#include "lib/base/fd.h"
#include "model/plan/plan.h"
#include "programs/launcher/filter.h"

namespace carrel::launcher {

// PID 1 of one sandbox, seen from outside. We are its parent, so its id is ours until we reap it.
class SandboxProcess {
 public:
  static Result<SandboxProcess> launch(const Plan& plan, const Fd& stream, const Filter& filter);

  pid_t pid() const { return pid_; }
  const std::string& name() const { return name_; }

  Result<> limit(const LimitPlan& plan);
  void kill() const;

  // After it was reaped: removes its cgroups, and says how it ended or why it never started.
  Result<std::string> finish(int status) const;

 private:
  std::string name_;
  pid_t pid_ = 0;
  Fd control_;
  std::set<std::string> groups_;
};

}  // namespace carrel::launcher
