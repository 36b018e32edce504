#pragma once

#include "programs/content/stack.h"
#include "programs/content/work.h"

namespace carrel::archives {

// Part of that layer's name. Raise it when its content changes.
inline constexpr std::string_view kTopLayerVersion = "top 1";

// Fills the stack's highest layer, which must be empty, with what every sandbox has whatever its
// image: places to mount on, the workspace, `user`, and the names of loopback.
Result<> write_top_layer(const Work& work, const Stack& stack);

// The path of bash, or else of sh.
std::string find_shell(const Stack& stack);

}  // namespace carrel::archives
