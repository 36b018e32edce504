#pragma once

#include <string>
#include <variant>

#include "core/command.h"
#include "wire/shim.h"

// What the daemon asks of a guest. Each call is answered with an Exit or an Error. A call that
// comes with a socket attached uses that in place of the streams `in` and `out`.
namespace carrel::wire {

// `command.variables` is the whole environment here.
struct Execute {
  Command command;
  // Whether the stream carries descriptors, so that a busy pipe may be handed over.
  bool allow_handoff = false;
  // The daemon's number for whoever runs it, which comes back with its calls for tools.
  uint32_t caller = 0;
  CARREL_FIELDS(command, allow_handoff, caller)
};

// File calls run as `user`, under the sandbox's limits. Their paths are absolute.
struct ReadFile {
  std::string path;
  // Send the size first, in 64 bits, and then exactly that much.
  bool sized = false;
  CARREL_FIELDS(path, sized)
};
// The content comes in pieces, each after its 64-bit size. The old content stays unless a size of
// zero ends them. Makes parent folders.
struct WriteFile {
  std::string path;
  CARREL_FIELDS(path)
};
// Makes a new file and fills it as bytes arrive.
struct StreamToFile {
  std::string path;
  CARREL_FIELDS(path)
};
struct RemoveFile {
  std::string path;
  bool recursive = false;
  CARREL_FIELDS(path, recursive)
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

// Sends one byte once it is connected to the port on loopback, and then relays both ways.
struct ConnectPort {
  uint16_t port = 0;
  CARREL_FIELDS(port)
};

// Sends one byte once every process stands still, and lets them go on when it gets one back. Calls
// that arrive meanwhile wait.
struct Freeze {
  CARREL_FIELDS()
};

// Answers a ShimWaiting. The streams are then the connection's, and the reply, which is empty, says
// that it has ended.
struct AcceptShim {
  uint32_t id = 0;
  CARREL_FIELDS(id)
};

// Has the guest listen on loopback for requests to the model, for the rest of its life. The reply
// is the port, in 16 bits.
struct OpenModelPort {
  CARREL_FIELDS()
};

using GuestCall = std::variant<Execute, ReadFile, WriteFile, StreamToFile, PackTree, UnpackTree,
                               RemoveFile, ConnectPort, Freeze, AcceptShim, OpenModelPort>;

}  // namespace carrel::wire
