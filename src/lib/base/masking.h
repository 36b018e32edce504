#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "lib/base/result.h"

namespace carrel {

// Shorter text turns up by chance, and masking it would show what the secret is.
inline constexpr size_t kShortestMasked = 6;

// Whether a text can hold this value only by having been given it. That is so for a generated key,
// and not for a word or a dummy such as "postgres" or "sk-no-key-required".
bool is_unguessable(std::string_view value);

// Hides one secret for as long as any copy of it lives. All of this file is safe from any thread.
class Mask {
 public:
  struct Secret;

  explicit Mask(std::string_view secret);
  bool operator==(const Mask&) const = default;
  const Secret* secret() const { return secret_.get(); }

 private:
  // Null for one that is too short. Masks of the same secret share it.
  std::shared_ptr<const Secret> secret_;
};

// For free text that people read: errors, log lines, and the commands and output in a trail. It
// hides every secret, so that one which someone pastes into a command is not kept.
std::string masked(std::string_view text);
inline Error masked(const Error& error) {
  return {error.code, masked(error.message), masked(error.hint)};
}

// For a model's words, for data that is passed on, and for values that a decision reads. It hides
// only unguessable secrets, and those that the text's source was `given`, so no other choice of
// secret can change such a text.
std::string masked_data(std::string_view text, std::span<const Mask> given = {});

}  // namespace carrel
