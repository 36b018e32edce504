#include "base/masking.h"

#include <algorithm>
#include <mutex>
#include <vector>
#include "base/text.h"

namespace carrel {
namespace {

struct Masks {
  std::mutex mutex;
  // Longest first, since one may hold another.
  std::vector<std::string> secrets;
};

Masks& the_masks() {
  static Masks masks;
  return masks;
}

}  // namespace

void mask_from_now_on(std::string_view secret) {
  Masks& masks = the_masks();
  const std::scoped_lock lock(masks.mutex);
  if (secret.size() < kShortestMasked || std::ranges::count(masks.secrets, secret) > 0) return;
  masks.secrets.emplace_back(secret);
  // A tool that prints its settings, or a request that it got, most often does so as JSON.
  const std::string escaped = json_string(secret);
  std::string inner = escaped.substr(1, escaped.size() - 2);
  if (inner != secret) masks.secrets.push_back(inner);
  for (size_t at = 0; (at = inner.find('/', at)) != std::string::npos; at += 2)
    inner.insert(at, 1, '\\');
  if (inner.contains('/')) masks.secrets.push_back(inner);
  std::ranges::sort(masks.secrets, std::greater(), &std::string::size);
}

std::string masked(std::string_view text) {
  constexpr std::string_view kMask = "[secret]";
  std::string shown(text);
  Masks& masks = the_masks();
  const std::scoped_lock lock(masks.mutex);
  for (const std::string& secret : masks.secrets) {
    for (size_t at = 0; (at = shown.find(secret, at)) != std::string::npos; at += kMask.size())
      shown.replace(at, secret.size(), kMask);
  }
  return shown;
}

}  // namespace carrel
