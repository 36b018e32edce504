#pragma once

#include <string>
#include <variant>

#include "model/environment/command.h"
#include "protocol/shim.h"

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
  // Its start is told, and unless it has a terminal, it lasts until its output is closed.
  bool is_detached = false;
  // Where the sandbox's process ids go on from, the first time that this is not zero.
  uint32_t lowest_pid = 0;
  CARREL_FIELDS(command, allow_handoff, caller, is_detached, lowest_pid)
};

// For the command of another call. SIGKILL ends all that it started too.
struct SignalCommand {
  uint32_t call = 0;
  uint8_t signal = 0;
  CARREL_FIELDS(call, signal)
};

enum class Actor : uint8_t {
  user,
  // Owners and modes do not hinder it, and what it makes is still the user's.
  unhindered_user,
  root,
  last = root,
};

// File calls run as `user`, unless they have an actor, under the sandbox's limits. Their paths are
// absolute.
struct ReadFile {
  std::string path;
  // Send the size first, in 64 bits, and then exactly that much.
  bool sized = false;
  Actor actor = Actor::user;
  CARREL_FIELDS(path, sized, actor)
};
// The content comes in pieces, each after its 64-bit size. The old content stays unless a size of
// zero ends them. Makes parent folders.
struct WriteFile {
  std::string path;
  CARREL_FIELDS(path)
};
// For each file, its path as one piece and then its content as for WriteFile. No file changes
// unless a size of zero ends the list.
struct WriteFiles {
  // Every file gets these in place of those that it had.
  std::vector<NamedText> labels;
  Actor actor = Actor::user;
  CARREL_FIELDS(labels, actor)
};

// Makes a new file and fills it as bytes arrive.
struct StreamToFile {
  std::string path;
  CARREL_FIELDS(path)
};
struct RemoveFile {
  std::string path;
  bool recursive = false;
  Actor actor = Actor::user;
  CARREL_FIELDS(path, recursive, actor)
};
// The next five send the records of wire/file_records.h. With a depth, this one sends what is in
// the folder and not the folder itself: depth first, by name, and through no link.
struct DescribeFiles {
  std::string path;
  uint32_t depth = 0;
  Actor actor = Actor::user;
  CARREL_FIELDS(path, depth, actor)
};

// With its parents. One that exists is a conflict.
struct MakeFolder {
  std::string path;
  Actor actor = Actor::user;
  CARREL_FIELDS(path, actor)
};

// Makes parent folders.
struct MoveFile {
  std::string path;
  std::string destination;
  Actor actor = Actor::user;
  CARREL_FIELDS(path, destination, actor)
};

// Lasts until its input ends.
struct WatchFolder {
  std::string path;
  bool recursive = false;
  bool with_facts = false;
  Actor actor = Actor::user;
  CARREL_FIELDS(path, recursive, with_facts, actor)
};

struct MeasureUsage {
  CARREL_FIELDS()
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

// Answers a Joined that is held. The streams are then the connection's. Closing the call, like an
// error in place of its empty reply, stands for a reset.
struct CarryConnection {
  uint32_t dial = 0;
  CARREL_FIELDS(dial)
};

using GuestCall =
    std::variant<Execute, ReadFile, WriteFile, StreamToFile, PackTree, UnpackTree, RemoveFile,
                 ConnectPort, Freeze, AcceptShim, OpenModelPort, SignalCommand, WriteFiles,
                 DescribeFiles, MakeFolder, MoveFile, WatchFolder, MeasureUsage, CarryConnection>;

}  // namespace carrel::wire
