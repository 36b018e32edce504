#pragma once

#include <optional>
#include <vector>
#include "lib/base/fields.h"
#include "lib/base/result.h"

namespace carrel::wire {

// How a program in a sandbox reaches its tools. It connects to one of the guest's abstract sockets,
// and the guest relays the connection over its stream.
enum class ShimKind : uint8_t {
  mcp,
  command,
  // HTTP requests to the model, which arrive on a loopback port instead.
  model,
  // The protocol of ssh's agent, on a socket in the file system.
  ssh_agent,
  last = ssh_agent,
};

inline std::string_view shim_socket(ShimKind kind) {
  return kind == ShimKind::mcp ? "carrel-mcp" : "carrel-tools";
}

// The most tool connections that one sandbox may have open. Further connections wait.
inline constexpr size_t kMostShims = 32;

// The request of `carrel tools` and `carrel-guest tools`. Without a `tool`, it asks for the list of
// tools.
struct ToolCommand {
  std::optional<std::string> tool;
  // JSON; empty for none.
  std::string arguments;
  bool json = false;
  CARREL_FIELDS(tool, arguments, json)
};

inline constexpr size_t kMostArgumentMebibytes = 32;
std::unexpected<Error> arguments_too_large(size_t most_mebibytes);

// The answer to a ToolCommand: an exit status, and the text for standard output and error.
struct ToolReport {
  uint8_t status = 0;
  std::string out;
  std::string err;
  CARREL_FIELDS(status, out, err)
};

// Parses the words after `tools`: none, `ls`, or `call TOOL [ARGUMENTS]`. If ARGUMENTS is "-", the
// arguments are read from standard input.
Result<ToolCommand> parse_tool_command(std::vector<std::string> words, bool json,
                                       size_t most_mebibytes);

}  // namespace carrel::wire
