#pragma once

#include <string>
#include <variant>

#include "core/command.h"

// What the daemon asks of a guest. Each call is answered with an Exit or an Error.
namespace carrel::wire {

// `command.variables` is the whole environment here.
struct Execute {
  Command command;
  // Whether the stream carries descriptors, so that a busy pipe may be handed over.
  bool allow_handoff = false;
  CARREL_FIELDS(command, allow_handoff)
};

// File calls run as `user`, under the sandbox's limits. Their paths are absolute.
struct ReadFile {
  std::string path;
  CARREL_FIELDS(path)
};
// Makes parent folders. The old content stays unless exactly `size` bytes arrive.
struct WriteFile {
  std::string path;
  uint64_t size = 0;
  CARREL_FIELDS(path, size)
};
// Makes a new file and fills it as bytes arrive.
struct StreamToFile {
  std::string path;
  CARREL_FIELDS(path)
};
// These two speak the format of wire/tree.h.
struct PackTree {
  std::string path;
  CARREL_FIELDS(path)
};
struct UnpackTree {
  std::string destination;
  std::string source_name;
  CARREL_FIELDS(destination, source_name)
};

using GuestCall = std::variant<Execute, ReadFile, WriteFile, StreamToFile, PackTree, UnpackTree>;

}  // namespace carrel::wire
