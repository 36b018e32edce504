#pragma once

#include <span>

#include "model/policy/mounts.h"

namespace carrel::git {

// Whether a file of settings holds a credential, or cannot be read to tell. The survey then depends
// on that file.
bool may_have_credential(const std::string& file, GitSurvey& survey);

// Adds to the survey a copy without credentials of each file of settings in these git folders, and
// the overlays that it takes to show the copies.
void clean_git_settings(const HostMount& mount, std::span<const std::string> git_folders,
                        GitSurvey& survey);

}  // namespace carrel::git
