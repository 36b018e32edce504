#pragma once

#include <deque>
#include <span>

#include "lib/json/arguments.h"
#include "lib/json/rpc.h"
#include "services/tools/tool_session.h"

namespace carrel::tools {

// The most of one stream, or of one file, that a result shows a model.
inline constexpr size_t kModelOutput = size_t{64} << 10U;
// Tells a bundle's tool or server where its files are.
inline constexpr std::string_view kBundleVariable = "CARREL_BUNDLE";

// What a running call shares with the session.
struct CallState {
  explicit CallState(Loop& loop) : changed(loop) {}

  void cancel();
  void relay_progress(const json::object& report);

  Event changed;
  Cancellation cancellation;
  bool finished = false;
  bool reporting = false;
  uint64_t output_bytes = 0;
  // A server has the call, so progress is for that to report.
  bool is_with_server = false;
  std::deque<json::object> progress;
};

// How the client can put a question to its user: by a request of ours, or by a result that it
// answers with the same call again.
enum class Elicitation : uint8_t { none, by_request, in_result };

struct ToolResult {
  struct Image {
    std::string media_type;
    std::string base64;
  };

  std::string text;
  std::optional<Image> image;
  // A server's own blocks, in place of those two.
  std::optional<json::array> blocks;
  // Carrel's own words, kept apart from the sandbox's.
  std::vector<std::string> remarks;
  std::optional<json::object> structured;
  // The structured result is the tool's own, so nothing may be added to it.
  bool is_foreign = false;
  bool is_error = false;
  // Those that a declared tool met. A built-in one has them in its structured result.
  Denials denials;
  // If set, the call is not over, and this is the whole result.
  std::optional<json::object> interim;
};

// One request to the gateway, to list or to call.
struct ToolCall {
  ToolSession* tool_session = nullptr;
  const Authority* who = nullptr;
  std::shared_ptr<CallState> state;
  // Those of the request, less the arguments.
  json::object params;
  bool interactive = false;
  // A listing waits for each server as long as a call would.
  bool is_patient = false;
  Elicitation elicitation = Elicitation::none;
  // Nothing if the client failed to ask, or the question was withdrawn.
  std::function<Task<std::optional<json::object>>(json::object question, Cancellation* withdrawn)>
      elicit;

  // The gateway fills these in. The first is for a built-in tool.
  Arguments arguments;
  std::shared_ptr<SandboxHandle> held;

  bool is_interactive() const { return interactive || tool_session->is_interactive(); }
  // The same one for the whole call. Fails if the call was cancelled in the meantime.
  Task<Result<std::shared_ptr<SandboxHandle>>> sandbox();
};

struct Builtin {
  std::string_view name;
  Parameters parameters;
  bool read_only = false;
  // Withheld by tools.shell = false, and from a token without that grant.
  bool needs_shell = true;
  // What runs in the sandbox has a shell and files of its own.
  bool serves_inside = false;
  std::string (*describe)(const SandboxFacts&) = nullptr;
  // Null for the one that only names another.
  Task<Result<ToolResult>> (*run)(ToolCall*) = nullptr;
};

// In builtin/.
Builtin bash_tool();
Builtin read_file_tool();
Builtin write_file_tool();
Builtin edit_file_tool();
Builtin workspace_status_tool();
Builtin workspace_tool();
Builtin request_access_tool();
std::span<const Builtin> builtin_tools();

// "the server 'KEY' …", from an Upstream's error. What a server on the host wrote is for an admin.
std::string about_server(const ToolServer& server, const Authority& who, const Error& error);

}  // namespace carrel::tools
