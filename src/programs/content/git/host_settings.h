#pragma once

#include <span>

#include "programs/content/git/library.h"

// Reads git's settings on the host.
namespace carrel::git {

// The settings that hold in a repository, or with no git folder the user's own.
Result<std::vector<Setting>> settings_in(const std::string& git_folder);
// Empty if the key is not set.
std::string last_value(std::span<const Setting> settings, std::string_view key);
// Expands a leading ~/, as git does in a setting that is a path.
std::string in_home(const std::string& path);

}  // namespace carrel::git
