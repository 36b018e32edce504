#pragma once

#include "model/policy/mounts.h"
#include "programs/content/git/library.h"

namespace carrel::git {

// Adds to the survey the settings and ignore rules that the sandbox's git gets, and the files that
// they come from. Without a `location`, only the user's own settings count.
void share_settings(const std::optional<Location>& location, GitSurvey& survey);

}  // namespace carrel::git
