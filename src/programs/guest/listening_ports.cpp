#include "programs/guest/listening_ports.h"

#include <sys/stat.h>

#include <charconv>

#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::guest {

std::vector<uint16_t> listening_ports() {
  // The columns of /proc/net/tcp, and the state TCP_LISTEN.
  constexpr size_t kAddress = 1;
  constexpr size_t kState = 3;
  constexpr size_t kInode = 9;
  constexpr std::string_view kListening = "0A";
  std::set<uint64_t> own;
  for (const std::string& number : names_in("/proc/self/fd")) {
    struct stat status{};
    if (::fstat(static_cast<int>(parse_unsigned(number).value_or(0)), &status) == 0 &&
        S_ISSOCK(status.st_mode))
      own.insert(status.st_ino);
  }
  std::set<uint16_t> ports;
  for (const char* table : {"/proc/self/net/tcp", "/proc/self/net/tcp6"}) {
    const std::string text = read_file(table).value_or("");
    for (const std::string_view line : split(text, '\n')) {
      const std::vector<std::string_view> columns = split(line, ' ');
      if (columns.size() <= kInode || columns[kState] != kListening ||
          own.contains(parse_unsigned(columns[kInode]).value_or(0)))
        continue;
      const std::string_view digits = columns[kAddress].substr(columns[kAddress].find(':') + 1);
      uint16_t port = 0;
      std::from_chars(digits.begin(), digits.end(), port, 16);
      ports.insert(port);
    }
  }
  return {ports.begin(), ports.end()};
}

}  // namespace carrel::guest
