#pragma once

#include <array>
#include <optional>

#include "lib/base/fd.h"
#include "model/policy/zones.h"

namespace carrel::guest {

// The system calls that a command's own seccomp filter shows to the guest.

struct PathArgument {
  // Indexes of arguments. Without a folder, a relative path starts at the working directory.
  int folder = -1;
  int path = -1;
  Act act = Act::change;
  bool follows = false;
};

struct PathCall {
  long number = 0;
  PathArgument first;
  // The new name, for a rename or a link.
  PathArgument second;
  // The index of flags that may say whether to follow a link.
  int at_flags = -1;
  // The index of the flags of an open, which decide its act.
  int open_flags = -1;
};

const PathCall* find_path_call(long number);

enum class Watching : uint8_t { network, writes, reads_too };

// For a single-threaded child. Returns the listener, or nothing with errno set.
Fd watch_own_calls(Watching what);

}  // namespace carrel::guest
