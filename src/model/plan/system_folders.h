#pragma once

#include <array>
#include <string_view>

namespace carrel {

// The `host` image takes these from the machine. On most systems they are symlinks into /usr.
inline constexpr auto kSystemFolders =
    std::to_array<std::string_view>({"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"});

}  // namespace carrel
