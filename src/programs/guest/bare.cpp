#include "programs/guest/bare.h"
#include <fcntl.h>
#include <unistd.h>
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "protocol/launcher_calls.h"

namespace carrel::guest {

bool is_bare() {
  static const bool answer = read_link(AT_FDCWD, "/proc/self/exe")
                                 .value_or("")
                                 .starts_with(concat(wire::kRentedFolder, "/programs/"));
  return answer;
}

pid_t guest_pid() {
  static const pid_t first_asker = ::getpid();
  return first_asker;
}

}  // namespace carrel::guest
