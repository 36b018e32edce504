#include "egress/echo_filter.h"

#include <algorithm>
#include <utility>

#include "lib/base/masking.h"

namespace carrel {
namespace {

// The shortest prefix of a secret that is held back. A shorter one would delay responses that end
// like the start of a secret by chance.
constexpr size_t kLeastHeld = 4;

}  // namespace

std::string EchoFilter::pass(std::span<const std::string> secrets, std::string_view bytes) {
  seen_ += bytes;
  std::string shown = release().append(bytes);
  const size_t passed = seen_.size() - shown.size();
  size_t longest = 0;
  size_t hold = 0;
  for (const std::string_view secret : secrets) {
    if (secret.size() < kShortestMasked) continue;
    longest = std::max(longest, secret.size());
    for (size_t at = 0; (at = seen_.find(secret, at)) != std::string::npos; ++at) {
      for (size_t i = std::max(at, passed); i < at + secret.size(); ++i) shown[i - passed] = '*';
    }
    for (size_t size = kLeastHeld; size < secret.size() && size <= seen_.size(); ++size) {
      if (seen_.ends_with(secret.substr(0, size)))
        hold = std::max(hold, std::min(size, shown.size()));
    }
  }
  seen_.erase(0, seen_.size() - std::min(longest, seen_.size()));
  held_ = shown.substr(shown.size() - hold);
  shown.resize(shown.size() - hold);
  return shown;
}

std::string EchoFilter::release() { return std::exchange(held_, ""); }

}  // namespace carrel
