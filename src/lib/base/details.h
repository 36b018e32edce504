#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/base/masking.h"
#include "lib/base/text.h"

namespace carrel {

// Named values for a log line or an event. Each value is stored as JSON text, so it cannot forge
// another field or line in either output format.
class Details {
 public:
  // Masks secrets in `text`: with masked_data() if `key` is one whose value programs act on, and
  // otherwise with masked().
  Details& add(std::string_view key, std::string_view text);
  template <std::integral Number>
  Details& add(std::string_view key, Number number) {
    if constexpr (std::same_as<Number, bool>) {
      return put(key, number ? "true" : "false");
    } else {
      return put(key, concat(number));
    }
  }

  // {"key":value,...}
  std::string json() const;
  // key=value ...
  std::string words() const;
  Details& append(const Details& more);

 private:
  Details& put(std::string_view key, std::string json);

  std::vector<std::pair<std::string, std::string>> members_;
};

}  // namespace carrel
