#pragma once

#include <optional>
#include <string_view>

namespace carrel {

// These take paths from the top of a mount. Names match in any letter case, since the host's file
// system may ignore it.

bool is_git_name(std::string_view name);

// If shells, editors, agents or git's hook managers run the file without being asked: the leading
// part of `path` that makes it so.
std::optional<std::string_view> sensitive_part(std::string_view path);

// Whether a symbolic link at `path` could lead out of the mount, or into a git folder.
bool leads_out(std::string_view path, std::string_view target);

}  // namespace carrel
