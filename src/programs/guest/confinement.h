#pragma once

#include <vector>

#include "lib/base/fd.h"
#include "model/environment/command.h"
#include "model/plan/plan.h"
#include "protocol/guest_calls.h"

namespace carrel::guest {

// Confines a child of the guest as a workload, by setting its cgroups, limits, ids and
// capabilities. The guest stays outside the cgroups of an environment's own limits, so that those
// cannot kill or starve it.
class Confinement {
 public:
  // Takes over the descriptors that the launcher left.
  static Result<Confinement> adopt();

  // Receives any cgroups that the launcher has sent, and moves running processes into them. No new
  // process may start until this has succeeded.
  Result<> take_new_groups();

  // Confines the calling process as `actor`. Call this in the child, right after fork.
  // With `renews_mark`, a process that has joined other cgroups gets a mark that is rooted in them,
  // which is where runtimes look for their limits.
  Result<> enter(wire::Actor actor, bool renews_mark = false) const;

  const GuestSetup& setup() const { return setup_; }
  bool is_root(wire::Actor actor) const {
    return actor == wire::Actor::root || setup_.user.id == 0;
  }
  // With one host id, root has a user namespace of its own, in which no other id exists.
  const Fd& root_namespace() const { return root_namespace_; }

  // Who owns `user`'s files, as the guest sees it.
  Owner ids_of(User user) const;
  bool has_limits() const { return !join_files_.empty(); }
  bool guards_disk() const { return limits_.guards_disk; }
  bool counts_oom_kills() const { return static_cast<bool>(oom_counter_); }
  uint64_t oom_kills() const;
  int null_device() const { return null_device_.get(); }

  // The read end of a pipe. While its write end is open, the sandbox is frozen and new calls must
  // wait. -1 if the sandbox has never been frozen.
  int gate() const { return gate_.get(); }
  void set_gate(Fd pipe) { gate_ = std::move(pipe); }

 private:
  Result<> move_running_processes() const;
  Result<> become(wire::Actor actor) const;

  Fd control_;
  Fd root_namespace_;
  Fd null_device_;
  Fd gate_;
  std::vector<Fd> join_files_;
  Fd oom_counter_;
  GuestLimits limits_;
  GuestSetup setup_;
  bool all_inside_ = true;
};

// Returns once the sandbox is not frozen.
void wait_at_gate(const Fd& gate);

}  // namespace carrel::guest
