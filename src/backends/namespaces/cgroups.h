#pragma once

#include <set>
#include <string>

#include "model/plan/machine.h"

namespace carrel::local {

// Owns this installation's cgroup in each hierarchy, beneath the daemon's own cgroup. The
// sandboxes' cgroups go inside. All calls block. Construct this before the launcher starts, because
// on cgroup v2 the constructor may move this process to another group.
class Cgroups {
 public:
  // First removes any groups that an earlier daemon recorded in `folder` and left behind.
  explicit Cgroups(const std::string& folder);
  Cgroups(const Cgroups&) = delete;
  Cgroups& operator=(const Cgroups&) = delete;
  ~Cgroups();

  const CgroupFacts& facts() const { return facts_; }

  // Removes the sandboxes' empty cgroups. Needed when the launcher died without removing them.
  void remove_sandbox_groups() const;

 private:
  CgroupPlace claim(Controller controller, CgroupPlace own);
  Result<> make_group(const std::string& group);
  Result<> delegate(Controller controller, const std::string& own, const std::string& group);

  std::string record_;
  std::string name_;
  std::set<std::string> groups_;
  // On cgroup v2: the group that the daemon left so that controllers could be enabled for its
  // children, and the controllers that the daemon enabled there.
  std::string vacated_;
  std::set<std::string> enabled_;
  CgroupFacts facts_;
};

}  // namespace carrel::local
