#include "lib/base/masking.h"

#include <algorithm>
#include <bitset>
#include <mutex>
#include <vector>

#include "lib/base/text.h"

namespace carrel {

struct Mask::Secret {
  // The forms in which the secret may appear in text. The first is the secret itself.
  std::vector<std::string> spellings;
  bool is_unguessable = false;
};

namespace {

struct LiveMasks {
  std::mutex mutex;
  // Each secret with its length. Longest first, because one secret may contain another.
  std::vector<std::pair<size_t, std::weak_ptr<const Mask::Secret>>> secrets;
};

LiveMasks& live_masks() {
  static LiveMasks masks;
  return masks;
}

// Returns the secret and its JSON-escaped forms, because a tool that prints its settings or a
// request usually prints JSON.
std::vector<std::string> spellings_of(std::string_view secret) {
  std::vector<std::string> spellings{std::string(secret)};
  const std::string escaped = json_string(secret);
  std::string inner = escaped.substr(1, escaped.size() - 2);
  if (inner != secret) spellings.push_back(inner);
  for (size_t at = 0; (at = inner.find('/', at)) != std::string::npos; at += 2)
    inner.insert(at, 1, '\\');
  if (inner.contains('/')) spellings.push_back(inner);
  return spellings;
}

template <class Filter>
std::string replace_secrets(std::string_view text, const Filter& applies) {
  constexpr std::string_view kMask = "[secret]";
  std::string shown(text);
  LiveMasks& masks = live_masks();
  const std::scoped_lock lock(masks.mutex);
  for (const auto& [size, weak] : masks.secrets) {
    const auto secret = size <= shown.size() ? weak.lock() : nullptr;
    if (!secret || !applies(*secret)) continue;
    for (const std::string& spelling : secret->spellings) {
      std::string done;
      size_t from = 0;
      for (size_t at = 0; (at = shown.find(spelling, from)) != std::string::npos;
           from = at + spelling.size())
        done.append(shown, from, at - from).append(kMask);
      if (from > 0) shown = std::move(done.append(shown, from));
    }
  }
  return shown;
}

}  // namespace

bool is_unguessable(std::string_view value) {
  const auto is_between = [&](size_t at, char first, char last) {
    return at < value.size() && value[at] >= first && value[at] <= last;
  };
  const auto is_digit = [&](size_t at) { return is_between(at, '0', '9'); };
  const auto is_lower = [&](size_t at) { return is_between(at, 'a', 'z'); };
  const auto is_upper = [&](size_t at) { return is_between(at, 'A', 'Z'); };
  const auto is_letter = [&](size_t at) { return is_lower(at) || is_upper(at); };
  std::bitset<256> distinct;
  size_t digits = 0;
  // Counts the transitions between a digit and a letter, and from a small letter to a capital that
  // does not start a camelCase word.
  size_t changes = 0;
  size_t inner_capitals = 0;
  size_t word = 0;
  size_t longest_word = 0;
  for (size_t at = 0; at < value.size(); ++at) {
    distinct.set(static_cast<unsigned char>(value[at]));
    digits += is_digit(at) ? 1 : 0;
    const bool starts_word = is_lower(at) && is_upper(at + 1);
    inner_capitals += starts_word ? 1 : 0;
    if ((is_digit(at) && is_letter(at + 1)) || (is_letter(at) && is_digit(at + 1)) ||
        (starts_word && !(is_lower(at + 2) && is_lower(at + 3))))
      ++changes;
    longest_word = std::max(longest_word, is_letter(at) ? ++word : 0);
    if (!is_letter(at) || starts_word) word = 0;
  }
  return distinct.count() >= 8 &&
         ((value.size() >= 12 && changes >= 3) ||
          (value.size() >= 20 && (digits > 0 || inner_capitals >= 4)) || longest_word > 20);
}

Mask::Mask(std::string_view secret) {
  if (secret.size() < kShortestMasked) return;
  LiveMasks& masks = live_masks();
  const std::scoped_lock lock(masks.mutex);
  std::erase_if(masks.secrets, [](const auto& each) { return each.second.expired(); });
  for (const auto& [size, weak] : masks.secrets) {
    secret_ = weak.lock();
    if (secret_ && secret_->spellings.front() == secret) return;
  }
  secret_ = std::make_shared<Secret>(Secret{spellings_of(secret), is_unguessable(secret)});
  const auto shorter = std::ranges::find_if(
      masks.secrets, [&](const auto& each) { return each.first < secret.size(); });
  masks.secrets.emplace(shorter, secret.size(), secret_);
}

std::string masked(std::string_view text) {
  return replace_secrets(text, [](const Mask::Secret& /*secret*/) { return true; });
}

std::string masked_data(std::string_view text, std::span<const Mask> given) {
  return replace_secrets(text, [&](const Mask::Secret& secret) {
    return secret.is_unguessable || std::ranges::count(given, &secret, &Mask::secret) > 0;
  });
}

}  // namespace carrel
