#pragma once

#include <array>
#include <optional>

#include "lib/base/fd.h"
#include "model/policy/zones.h"
#include "programs/guest/waiting_call.h"

namespace carrel::guest {

// The system calls that a command's own seccomp filter reports to the guest.

struct PathArgument {
  // Indexes of the system call's directory-descriptor and path arguments. If `folder` is -1, a
  // relative path starts at the working directory.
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
  // The index of the AT_* flags argument, which may say whether to follow a symlink. -1 if there is
  // none.
  int at_flags = -1;
  // The index of the open flags argument, which decides the Act. -1 if there is none.
  int open_flags = -1;
};

const PathCall* find_path_call(long number);
bool changes_the_file_itself(Act act);
// Whether the call changes the status of the file whose descriptor is its first argument.
bool changes_an_open_file(const WaitingCall& waiting);

// A system call that gives an existing file a mode.
struct ModeCall {
  long number = 0;
  // Indexes of its arguments. With no `path`, the `folder` is the file itself.
  int folder = -1;
  int path = -1;
  int mode = -1;
};

const ModeCall* find_mode_call(long number);

// Each includes those before it, and the network. Hard links count as renames. `changes` are the
// writes that may concern a file that exists.
enum class Watching : uint8_t { renames, changes, writes, reads_too };

struct WatchedCalls {
  Watching paths = Watching::renames;
  bool watches_set_id = false;
  bool emulates_ids = false;
  bool has_hard_links = false;
};

// Installs the filter on the calling process, which must be single-threaded. Returns the listener,
// or an empty Fd with errno set.
Fd watch_own_calls(const WatchedCalls& watched);

}  // namespace carrel::guest
