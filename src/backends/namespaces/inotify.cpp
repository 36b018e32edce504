#include "backends/namespaces/inotify.h"

#include <sys/inotify.h>

#include <cstring>

#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::local {

uint64_t share_of_inotify_watches() {
  const std::string limit = read_file("/proc/sys/fs/inotify/max_user_watches").value_or("");
  return parse_unsigned(trim(limit)).value_or(0) / 8;
}

bool read_inotify_events(
    int events, const std::function<void(int watch, uint32_t mask, std::string_view name)>& take) {
  std::array<char, 8192> buffer;
  const ssize_t size = ::read(events, buffer.data(), buffer.size());
  for (ssize_t at = 0; at < size;) {
    inotify_event event{};
    std::memcpy(&event, buffer.data() + at, sizeof event);
    take(event.wd, event.mask, event.len > 0 ? buffer.data() + at + sizeof event : "");
    at += static_cast<ssize_t>(sizeof event + event.len);
  }
  return size > 0;
}

}  // namespace carrel::local
