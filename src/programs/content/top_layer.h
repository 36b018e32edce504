#pragma once

#include "programs/content/stack.h"
#include "programs/content/work.h"

namespace carrel::content {

// The top layer's name is derived from this version. Raise it when that layer's content changes.
inline constexpr std::string_view kTopLayerVersion = "top 2";

// Fills the stack's highest layer, which must be empty, with what every sandbox has whatever its
// image: mount points, the workspace, the account `user`, and the host names of loopback.
Result<> write_top_layer(const Work& work, const Stack& stack, bool keeps_user);
// Whether the image runs as an account of its own that is named `user`, which must then stay.
bool has_own_user(const Stack& stack, const ImageSettings& settings);

// Copies the stack's users and groups to the image's settings, if it has any.
void note_accounts(const Stack& stack, Image& image);

// The path of bash, or else of sh.
std::string find_shell(const Stack& stack);

}  // namespace carrel::content
