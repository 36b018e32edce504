#pragma once

#include "services/turns/gate.h"

// What a harness keeps in its user's home folder on the host. These functions block. `variables`
// are the caller's.
namespace carrel::turns {

std::string value_of(const Variables& variables, const std::string& name);
// `place` has `folder`, from the home folder, and may have the `variable` that overrides it.
std::string folder_of(const json::object* place, const Variables& variables);

struct UserFiles {
  // By their paths in the sandbox.
  std::map<std::string, std::string> contents;
  std::vector<std::string> executables;
  // Paths on the host.
  std::vector<std::string> left_out;
};
// The instruction files, skills and commands that the profile lists, for the folder `state`.
UserFiles read_user_files(const Profile& profile, const Variables& variables,
                          const std::string& state);

}  // namespace carrel::turns
