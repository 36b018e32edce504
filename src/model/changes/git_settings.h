#pragma once

#include <string_view>

namespace carrel {

// Both take a key as git normalises it, with its first and last parts in lower case. A key that is
// not listed counts as unsafe, because git has many that run a program.

// Whether a setting of the user's goes into a sandbox. None holds a credential or names a file.
bool is_shared_git_setting(std::string_view key);

// Whether a setting that a sandbox has written may go into the host's repository.
bool is_carried_git_setting(std::string_view key, std::string_view value);

}  // namespace carrel
