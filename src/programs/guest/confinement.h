#pragma once

#include <vector>

#include "lib/base/fd.h"
#include "model/environment/command.h"
#include "protocol/guest_calls.h"

namespace carrel::guest {

// What turns a child of the guest into a workload: the cgroups, the ids and the capabilities. The
// guest itself stays outside the cgroups, which is why no limit can kill or starve it.
class Confinement {
 public:
  // Takes over the descriptors that the launcher left.
  static Result<Confinement> adopt();

  // Picks up cgroups that the launcher has sent, and moves running processes into them. Nothing may
  // start until this has succeeded.
  Result<> take_new_groups();

  // For the child, right after fork.
  Result<> enter(wire::Actor actor) const;

  // The id that the user's files have, as the guest sees them.
  uid_t id_of(User user) const;
  bool has_limits() const { return !join_files_.empty(); }
  bool counts_oom_kills() const { return static_cast<bool>(oom_counter_); }
  uint64_t oom_kills() const;
  int null_device() const { return null_device_.get(); }

  // While the other end of this pipe is open the sandbox is frozen, and new calls must wait. -1 if
  // it never was.
  int gate() const { return gate_.get(); }
  void set_gate(Fd pipe) { gate_ = std::move(pipe); }

 private:
  Result<> move_running_processes() const;

  Fd control_;
  Fd root_namespace_;
  Fd null_device_;
  Fd gate_;
  std::vector<Fd> join_files_;
  Fd oom_counter_;
  bool all_inside_ = true;
};

// Returns once the sandbox is not frozen.
void wait_at_gate(const Fd& gate);

}  // namespace carrel::guest
