#include "lib/base/details.h"

namespace carrel {

Details& Details::add(std::string_view key, std::string_view text) {
  constexpr auto kDataKeys = std::to_array<std::string_view>(
      {"action", "by", "call", "code", "except", "id", "kind", "reason", "remedy", "result",
       "signal", "status", "subject", "target", "tool", "user", "via"});
  const bool is_data = std::ranges::count(kDataKeys, key) > 0;
  return put(key, json_string(is_data ? masked_data(text) : masked(text)));
}

Details& Details::put(std::string_view key, std::string json) {
  members_.emplace_back(key, std::move(json));
  return *this;
}

Details& Details::append(const Details& more) {
  members_.insert(members_.end(), more.members_.begin(), more.members_.end());
  return *this;
}

std::string Details::json() const {
  std::string text = "{";
  for (const auto& [key, value] : members_) {
    text += concat(text.size() > 1 ? "," : "", json_string(key), ":", value);
  }
  return text + "}";
}

std::string Details::words() const {
  std::string text;
  for (const auto& [key, value] : members_)
    text += concat(text.empty() ? "" : " ", key, "=", value);
  return text;
}

}  // namespace carrel
