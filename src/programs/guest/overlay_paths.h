#pragma once

#include <sys/types.h>

#include <string>

namespace carrel::guest {

bool is_in_overlay(const std::string& path);
// False if the kernel would refuse `thread` this rename, or allow it, whatever layers `from` is in.
bool is_rename_within_overlay(pid_t thread, const std::string& from, const std::string& to);

}  // namespace carrel::guest
