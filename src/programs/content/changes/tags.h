#pragma once

#include "programs/content/changes/commits.h"

// The tags that `carrel apply --branch` copies.
namespace carrel::changes {

struct Tag {
  std::string name;
  // The tag's own object if it is annotated.
  std::string id;
};

// The tags that the sandbox has written and the host lacks. This reads none of its objects.
std::vector<Tag> find_new_tags(const SandboxRepository& repository);
// Takes out those that lead into a history which the sandbox has only fetched.
Result<> keep_own_tags(std::vector<Tag>& tags, const SandboxRepository& repository,
                       git_repository* with_objects);
// The host must have their objects. A tag whose name means something there gets `prefix`.
Result<> create_tags(std::span<const Tag> tags, git_repository* host, const std::string& prefix,
                     std::vector<std::string>& remarks);

}  // namespace carrel::changes
