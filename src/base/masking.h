#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace carrel {

// Shorter text turns up by chance, and masking it would show what the secret is.
inline constexpr size_t kShortestMasked = 6;

// Errors, events and log lines all pass through masked(), so a secret that someone pastes into a
// command or a path is not kept. Both are safe from any thread.
void mask_from_now_on(std::string_view secret);
std::string masked(std::string_view text);
inline Error masked(const Error& error) {
  return {error.code, masked(error.message), masked(error.hint)};
}

}  // namespace carrel
