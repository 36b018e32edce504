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
  // HTTP, on a port of loopback.
  model,
  last = model,
};

inline std::string_view shim_socket(ShimKind kind) {
  return kind == ShimKind::mcp ? "carrel-mcp" : "carrel-tools";
}

// The most connections that one sandbox may have. Others wait for their turn.
inline constexpr size_t kMostShims = 32;

// What `carrel tools` and `carrel-guest` ask. Without a tool, it is for the list.
struct ToolCommand {
  std::optional<std::string> tool;
  // JSON; empty for none.
  std::string arguments;
  bool json = false;
  CARREL_FIELDS(tool, arguments, json)
};

inline constexpr size_t kMostArgumentMebibytes = 32;
std::unexpected<Error> arguments_too_large(size_t most_mebibytes);

struct ToolReport {
  uint8_t status = 0;
  std::string out;
  std::string err;
  CARREL_FIELDS(status, out, err)
};

// From the words that follow the command's name: none, `ls`, or `call TOOL [ARGUMENTS]`. Arguments
// of "-" are read from standard input.
Result<ToolCommand> parse_tool_command(std::vector<std::string> words, bool json,
                                       size_t most_mebibytes);

}  // namespace carrel::wire
