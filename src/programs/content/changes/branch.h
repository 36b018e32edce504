#pragma once

#include "programs/content/changes/tags.h"

namespace carrel::changes {

struct BranchRequest {
  const MountChanges& mount;
  const SandboxRepository& repository;
  const wire::ChangesCall& call;
  // From SandboxRepository::open_with_objects().
  git::Repository with_objects;
  std::vector<Tag> tags;
};

Result<> check_branch_name(const SandboxRepository& repository, const std::string& name);
// Makes a branch of the sandbox's commits, and of one more for what it left uncommitted, and copies
// the tags. confine_writes() must be in force.
Result<> make_branch(const BranchRequest& request, wire::ChangeReport& report);

}  // namespace carrel::changes
