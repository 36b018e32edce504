#include "programs/guest/shim.h"

#include <sys/socket.h>
#include <csignal>
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "programs/guest/port.h"
#include "programs/guest/tool_socket.h"
#include "protocol/codec.h"

namespace carrel::guest {

namespace {

constexpr std::string_view kUsage = R"( reaches a sandbox's tools from inside it.

Usage:
  carrel-guest tools [--json]                        List the tools, and those that are missing
  carrel-guest tools call TOOL [ARGUMENTS] [--json]  Call one. ARGUMENTS is a JSON object, or - for
                                                     standard input
  carrel-guest mcp                                   Serve them over MCP on standard input and output

A call exits with 0, or 1 if it was refused or the tool failed. Outside a sandbox, use `carrel`.
)";

Result<Fd> reach_tool_socket(wire::ShimKind kind) {
  Result<Fd> socket = open_tool_socket(kind, false);
  if (socket) return socket;
  return fail(Code::invalid_request, "carrel-guest runs inside a sandbox",
              "here, use `carrel tools` or `carrel mcp`");
}

Result<int> serve_mcp() {
  CARREL_TRY(const Fd socket, reach_tool_socket(wire::ShimKind::mcp));
  CARREL_CHECK(relay_standard_streams(socket));
  return 0;
}

Result<int> run_command(const wire::ToolCommand& command) {
  CARREL_TRY(const Fd socket, reach_tool_socket(wire::ShimKind::command));
  // A write error is ignored. If the daemon refused before reading the whole command, its answer
  // says why.
  write_fully(socket.get(), wire::encode(command));
  ::shutdown(socket.get(), SHUT_WR);
  const auto report =
      wire::decode<wire::ToolReport>(read_to_end(socket.get(), SIZE_MAX).value_or(""));
  if (!report)
    return fail(Code::tool_failed, "the connection to Carrel ended", "the call may have run");
  const int error = write_fully(STDOUT_FILENO, report->out);
  write_fully(STDERR_FILENO, report->err);
  if (error == EPIPE) return 128 + SIGPIPE;
  if (error != 0) return fail_errno("write to standard output", {}, error);
  return report->status;
}

}  // namespace

int run_shim(std::vector<std::string> words) {
  std::signal(SIGPIPE, SIG_IGN);
  const bool as_json = std::erase(words, "--json") > 0;
  const std::string name = words.empty() ? "" : words.front();
  const bool wants_help = name == "help" || std::ranges::count(words, "--help") > 0;
  if (wants_help || (name != "tools" && name != "call" && (name != "mcp" || words.size() > 1))) {
    write_fully(wants_help ? STDOUT_FILENO : STDERR_FILENO,
                concat("carrel-guest ", kVersion, kUsage));
    return wants_help ? 0 : kBadUsage;
  }
  if (name != "call") words.erase(words.begin());
  const auto command =
      wire::parse_tool_command(std::move(words), as_json, wire::kMostArgumentMebibytes);
  if (!command) return report_error(command.error(), as_json, kBadUsage);
  const Result<int> status = name == "mcp" ? serve_mcp() : run_command(*command);
  return status ? *status : report_error(status.error(), as_json, 1);
}

}  // namespace carrel::guest
