#pragma once

#include "services/tokens/tokens.h"

// E2B's SDKs insist on a key that is "e2b_" and hex digits, so a token has that spelling too.
namespace carrel::frontends::e2b {

inline std::string as_api_key(std::string_view token) {
  return concat("e2b_", std::string(token.substr(kTokenPrefix.size())).erase(kTokenIdDigits, 1));
}

// Converts an E2B key back to a token. Text that is not such a key is returned unchanged.
inline std::string as_token(std::string_view key) {
  if (!key.starts_with("e2b_") || key.size() <= 4 + kTokenIdDigits) return std::string(key);
  return concat(kTokenPrefix, std::string(key.substr(4)).insert(kTokenIdDigits, "_"));
}

}  // namespace carrel::frontends::e2b
