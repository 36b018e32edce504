#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "lib/base/result.h"

namespace carrel {

// A shorter secret is not masked: such text turns up by chance, and masking it there would reveal
// the secret.
inline constexpr size_t kShortestMasked = 6;

// Whether `value` is too random to appear in a text by chance. True for a generated key; false for
// a word or a placeholder such as "postgres" or "sk-no-key-required".
bool is_unguessable(std::string_view value);

// Registers one secret with masked() and masked_data(), for as long as any copy of the Mask lives.
// Everything in this file is thread-safe.
class Mask {
 public:
  struct Secret;

  explicit Mask(std::string_view secret);
  bool operator==(const Mask&) const = default;
  const Secret* secret() const { return secret_.get(); }

 private:
  // Null if the secret is shorter than kShortestMasked. Masks of the same secret share one Secret.
  std::shared_ptr<const Secret> secret_;
};

// Masks free text that people read: errors, log lines, and the commands and output in an audit
// trail. Hides every registered secret, so that a secret pasted into a command is not stored.
std::string masked(std::string_view text);
inline Error masked(const Error& error) {
  return {error.code, masked(error.message), masked(error.hint)};
}

// Masks text whose exact content matters: a model's words, data that is passed on, and values that
// a decision reads. Hides only unguessable secrets and those in `given`, which the text's source
// received. So nobody can alter such a text by choosing a common word as a secret.
std::string masked_data(std::string_view text, std::span<const Mask> given = {});

}  // namespace carrel
