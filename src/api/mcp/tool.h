#pragma once

#include <span>

#include "api/arguments.h"
#include "api/mcp/rpc.h"
#include "api/mcp/workspace.h"

namespace carrel::api::mcp {

// The most of one stream, or of one file, that a result shows a model.
inline constexpr size_t kModelOutput = size_t{64} << 10U;

// What a running call shares with the session.
struct CallState {
  explicit CallState(Loop& loop) : changed(loop) {}
  void cancel();

  Event changed;
  Cancellation cancellation;
  bool finished = false;
  bool reporting = false;
  uint64_t output_bytes = 0;
};

// How the client can put a question to its user: by a request of ours, or by a result that it
// answers with the same call again.
enum class Elicitation : uint8_t { none, by_request, in_result };

struct ToolCall {
  Workspace* workspace = nullptr;
  const Authority* who = nullptr;
  Arguments arguments;
  std::shared_ptr<CallState> state;
  // Those of the request, less the arguments.
  json::object params;
  bool interactive = false;
  Elicitation elicitation = Elicitation::none;
  // Nothing if the client failed to ask, or the question was withdrawn.
  std::function<Task<std::optional<json::object>>(json::object question, Cancellation* withdrawn)>
      elicit;

  bool is_interactive() const { return interactive || workspace->target().interactive; }
  // Fails if the call was cancelled in the meantime.
  Task<Result<std::shared_ptr<Sandbox>>> sandbox() const;
};

struct ToolResult {
  struct Image {
    std::string media_type;
    std::string base64;
  };
  std::string text;
  std::optional<Image> image;
  // Carrel's own words, kept apart from the sandbox's.
  std::vector<std::string> remarks;
  std::optional<json::object> structured;
  bool is_error = false;
  // If set, the call is not over, and this is the whole result.
  std::optional<json::object> interim;
};

struct Tool {
  std::string_view name;
  Parameters parameters;
  bool read_only = false;
  // Withheld by tools.shell = false, and from a token without that grant.
  bool needs_shell = true;
  std::string (*describe)(const SandboxFacts&) = nullptr;
  Task<Result<ToolResult>> (*run)(ToolCall) = nullptr;
};

Tool bash_tool();
Tool read_file_tool();
Tool write_file_tool();
Tool edit_file_tool();
Tool workspace_status_tool();
Tool request_access_tool();

// These three share one rule, so a tool is listed exactly when it can be called.
json::array offered_tools_json(const SandboxFacts& facts);
json::array missing_tools_json(const SandboxFacts& facts);
Result<const Tool*> find_offered_tool(std::string_view name, const SandboxFacts& facts);

json::object tool_result_json(Result<ToolResult> outcome, const News& news);
// "CODE: message", and the hint.
std::string error_text(const Error& error);

}  // namespace carrel::api::mcp
