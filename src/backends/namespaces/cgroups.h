#pragma once

#include <set>
#include <string>

#include "model/plan/machine.h"

namespace carrel::local {

// This install's group in each hierarchy, beneath the daemon's own. Sandboxes' groups go inside.
// The calls block. Construct it before the launcher starts: on v2 it may move this process.
class Cgroups {
 public:
  // First removes the groups that an earlier daemon noted in `folder` and left behind.
  explicit Cgroups(const std::string& folder);
  Cgroups(const Cgroups&) = delete;
  Cgroups& operator=(const Cgroups&) = delete;
  ~Cgroups();

  const CgroupFacts& facts() const { return facts_; }

  // For when the launcher died without doing so.
  void remove_sandbox_groups() const;

 private:
  CgroupPlace claim(Controller controller, CgroupPlace own);
  Result<> make_group(const std::string& group);
  Result<> delegate(Controller controller, const std::string& own, const std::string& group);

  std::string record_;
  std::string name_;
  std::set<std::string> groups_;
  // On v2: the group that we left so that it could hand controllers down, and those controllers.
  std::string vacated_;
  std::set<std::string> enabled_;
  CgroupFacts facts_;
};

}  // namespace carrel::local
