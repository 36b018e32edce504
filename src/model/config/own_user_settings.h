#pragma once

#include "model/config/registry_settings.h"

namespace carrel {

// Each returns an empty text for what is missing. Only a regular file is read.
std::string read_own_file(const std::string& path);
std::string own_variable(const std::string& name);

// The files and variables of the user who runs this process.
UserSettings own_user_settings();

// Returns NAME=VALUE for each variable of this process that a preset reads, including those that
// the user's settings name.
std::vector<std::string> preset_variables();

}  // namespace carrel
