#pragma once

#include <deque>
#include <span>

#include "lib/json/arguments.h"
#include "lib/json/rpc.h"
#include "services/tools/tool_session.h"

namespace carrel::tools {

// The most bytes of one stream or file that a result shows a model.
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
  // An MCP server is handling the call, so progress reports come from that server.
  bool is_with_server = false;
  std::deque<json::object> progress;
};

// How the client can ask its user a question: the daemon sends it a request (`by_request`), or
// returns a result that the client answers by repeating the call (`in_result`).
enum class Elicitation : uint8_t { none, by_request, in_result };

struct ToolResult {
  struct Image {
    std::string media_type;
    std::string base64;
  };

  std::string text;
  std::optional<Image> image;
  // An MCP server's content blocks, which replace `text` and `image`.
  std::optional<json::array> blocks;
  // Carrel's own messages, kept apart from the sandbox's output.
  std::vector<std::string> remarks;
  std::optional<json::object> structured;
  // The structured result is the tool's own, so nothing may be added to it.
  bool is_foreign = false;
  bool is_error = false;
  // The denials that a declared tool met. A built-in tool puts its denials in `structured`.
  Denials denials;
  // If set, the call is not finished, and this object is sent as the whole result.
  std::optional<json::object> interim;
};

// One request to the gateway, to list or to call.
struct ToolCall {
  ToolSession* tool_session = nullptr;
  const Authority* who = nullptr;
  std::shared_ptr<CallState> state;
  // The request's params, without the tool's arguments.
  json::object params;
  bool interactive = false;
  // A listing waits for each server as long as a call would.
  bool is_patient = false;
  Elicitation elicitation = Elicitation::none;
  // Asks the client's user. Returns nullopt if the client failed to ask, or the question was
  // withdrawn.
  std::function<Task<std::optional<json::object>>(json::object question, Cancellation* withdrawn)>
      elicit;

  // The gateway fills in these two. `arguments` is set only for a built-in tool.
  Arguments arguments;
  std::shared_ptr<SandboxHandle> held;

  bool is_interactive() const { return interactive || tool_session->is_interactive(); }
  // Returns the call's sandbox, and acquires one only if the call holds none that is alive. Fails
  // if the call was cancelled in the meantime.
  Task<Result<std::shared_ptr<SandboxHandle>>> sandbox();
};

struct Builtin {
  std::string_view name;
  Parameters parameters;
  bool read_only = false;
  // The tool is withheld if tools.shell = false, or if the token lacks the grant 'shell'.
  bool needs_shell = true;
  // The tool is also offered inside the sandbox. Most are not, because a program there has its own
  // shell and file access.
  bool serves_inside = false;
  bool needs_review_mount = false;
  std::string (*describe)(const SandboxFacts&) = nullptr;
  // Null for workspace_tool, which only dispatches to another tool.
  Task<Result<ToolResult>> (*run)(ToolCall*) = nullptr;
};

// In builtin/.
Builtin bash_tool();
inline constexpr std::string_view kCodeTool = "run_code";
Builtin run_code_tool();
Builtin job_output_tool();
Builtin job_stop_tool();
Builtin read_file_tool();
Builtin write_file_tool();
Builtin edit_file_tool();
Builtin workspace_status_tool();
Builtin workspace_changes_tool();
Builtin workspace_tool();
Builtin request_access_tool();
std::span<const Builtin> builtin_tools();

// Formats an Upstream's error as "the server 'KEY' …". The standard error of a server on the host
// is shown only to an admin.
std::string about_server(const ToolServer& server, const Authority& who, const Error& error);

}  // namespace carrel::tools
