#pragma once

#include "model/policy/mounts.h"

namespace carrel::git {

// Adds the guards and masks for a project's files of secrets that git does not have. Returns the
// git folders that it came across.
Result<std::vector<std::string>> find_secret_files(const HostMount& mount, GitSurvey& survey);

}  // namespace carrel::git
