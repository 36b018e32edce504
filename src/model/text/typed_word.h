#pragma once

#include <string>
#include <string_view>

namespace carrel {

// Returns `text` as a person would type it in a command that a message suggests: quoted only if a
// shell needs that, and safe for a terminal.
std::string typed_word(std::string_view text);
// The same, for a relative path, which must not be taken for an option.
std::string typed_path(std::string_view path);

}  // namespace carrel
