#pragma once

#include <string>
#include <variant>

#include "model/environment/command.h"
#include "protocol/shim.h"

// What the daemon asks of a guest. Each call is answered with an Exit or an Error. A call that
// comes with a socket attached uses that in place of the streams `in` and `out`.
namespace carrel::wire {

// Runs a command. Here `command.variables` is the command's whole environment.
struct Execute {
  Command command;
  // Whether the link can pass descriptors, so that the guest may hand over a busy output pipe.
  bool allow_handoff = false;
  // The daemon's number for whoever runs the command. The guest returns it in ShimWaiting when the
  // command calls for tools.
  uint32_t caller = 0;
  // If true, the guest sends a `started` frame, and unless the command has a terminal, the call
  // lasts until the command's output is closed.
  bool is_detached = false;
  // If not zero, the sandbox's process ids continue from this number. Only the first such request
  // has an effect.
  uint32_t lowest_pid = 0;
  // StopServices acts on it, and on whatever it leaves running.
  bool is_service = false;
  CARREL_FIELDS(command, allow_handoff, caller, is_detached, lowest_pid, is_service)
};

// Signals the command of another call. SIGKILL also ends every process that the command started.
struct SignalCommand {
  uint32_t call = 0;
  uint8_t signal = 0;
  CARREL_FIELDS(call, signal)
};

// The identity under which a file call runs.
enum class Actor : uint8_t {
  user,
  // Ignores owners and modes, but the files that it makes still belong to `user`.
  unhindered_user,
  root,
  last = root,
};

// File calls run under the sandbox's limits, as their `actor`, or as `user` if they have none.
// Their paths are absolute.
struct ReadFile {
  std::string path;
  // If true, the guest sends the size first, in 64 bits, and then exactly that many bytes.
  bool sized = false;
  Actor actor = Actor::user;
  // Unless `sized` is true, only this part is sent.
  uint64_t offset = 0;
  uint64_t most = UINT64_MAX;
  CARREL_FIELDS(path, sized, actor, offset, most)
};
// Replaces a file, making its parent folders. The content comes in pieces, each after its 64-bit
// size. The old content stays unless a size of zero ends the pieces.
struct WriteFile {
  std::string path;
  CARREL_FIELDS(path)
};
// Writes several files. For each, the input has its path as one piece, and then its content as for
// WriteFile. No file changes unless a size of zero ends the list.
struct WriteFiles {
  // These labels replace the existing labels of every file that is written.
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
// This call and the next four send the records of protocol/file_records.h. With a `depth` above
// zero, this call describes the folder's contents and not the folder itself: depth first, sorted by
// name, and following no link.
struct DescribeFiles {
  std::string path;
  uint32_t depth = 0;
  Actor actor = Actor::user;
  CARREL_FIELDS(path, depth, actor)
};

// Makes a folder and its parents. Fails with `conflict` if the folder exists.
struct MakeFolder {
  std::string path;
  Actor actor = Actor::user;
  CARREL_FIELDS(path, actor)
};

// Makes the destination's parent folders.
struct MoveFile {
  std::string path;
  std::string destination;
  Actor actor = Actor::user;
  CARREL_FIELDS(path, destination, actor)
};

// Reports the changes in a folder until the call's input ends.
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

// PackTree and UnpackTree use the format of protocol/tree.h.
struct PackTree {
  std::string path;
  CARREL_FIELDS(path)
};
struct UnpackTree {
  std::string destination;
  std::string source_name;
  CARREL_FIELDS(destination, source_name)
};

// Connects to a port on the sandbox's loopback. The guest sends one byte once it is connected, and
// then relays both ways.
struct ConnectPort {
  uint16_t port = 0;
  CARREL_FIELDS(port)
};

// Pauses the sandbox's processes. The guest sends one byte once all have stopped, and resumes them
// when it gets one byte back. Calls that arrive meanwhile wait.
struct Freeze {
  CARREL_FIELDS()
};

// Sends SIGTERM to the processes of each service, the last one first, and waits for them to end.
struct StopServices {
  // How long each service is waited for.
  static constexpr std::chrono::seconds kPatience{10};
  CARREL_FIELDS()
};

// Answers a ShimWaiting note. The call's streams then carry that connection, and its empty reply
// means that the connection has ended.
struct AcceptShim {
  uint32_t id = 0;
  CARREL_FIELDS(id)
};

// Has the guest listen on loopback for requests to the model, for the rest of its life. The reply
// is the port, in 16 bits.
struct OpenModelPort {
  CARREL_FIELDS()
};

// The reply is the list of the TCP ports on which the sandbox's programs listen.
struct ListPorts {
  CARREL_FIELDS()
};

// Answers a Joined note that has `is_held` set. The call's streams then carry that connection.
// Closing the call, or an error in place of its empty reply, means that the connection was reset.
struct CarryConnection {
  uint32_t dial = 0;
  CARREL_FIELDS(dial)
};

using GuestCall = std::variant<Execute, ReadFile, WriteFile, StreamToFile, PackTree, UnpackTree,
                               RemoveFile, ConnectPort, Freeze, AcceptShim, OpenModelPort,
                               SignalCommand, WriteFiles, DescribeFiles, MakeFolder, MoveFile,
                               WatchFolder, MeasureUsage, CarryConnection, StopServices, ListPorts>;

}  // namespace carrel::wire
