#include "lib/base/timestamps.h"

#include <cctype>
#include <ctime>
#include <string>

namespace carrel {

std::optional<int64_t> parse_time(std::string_view text) {
  const std::string whole(text);
  std::tm parts{};
  const char* rest = ::strptime(whole.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  int64_t milliseconds = 0;
  if (*rest == '.') {
    for (int64_t worth = 100; std::isdigit(static_cast<unsigned char>(*++rest)) != 0; worth /= 10)
      milliseconds += worth * (*rest - '0');
  }
  std::tm zone{};
  rest = ::strptime(rest, "%z", &zone);
  if (rest != whole.c_str() + whole.size()) return std::nullopt;
  return ((::timegm(&parts) - zone.tm_gmtoff) * 1000) + milliseconds;
}

std::optional<int64_t> parse_http_date(std::string_view text) {
  const std::string whole(text);
  std::tm parts{};
  const char* rest = ::strptime(whole.c_str(), "%a, %d %b %Y %H:%M:%S GMT", &parts);
  if (rest != whole.c_str() + whole.size()) return std::nullopt;
  return ::timegm(&parts) * 1000;
}

}  // namespace carrel
