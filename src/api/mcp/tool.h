#pragma once

#include <span>

#include "api/mcp/rpc.h"
#include "api/mcp/workspace.h"

namespace carrel::api::mcp {

// The most of one stream, or of one file, that a result shows a model.
inline constexpr size_t kModelOutput = size_t{64} << 10U;

// One row gives both the schema that the model sees and the check of its arguments.
struct Parameter {
  enum class Type : uint8_t { string, integer, boolean };
  std::string_view name;
  Type type = Type::string;
  bool required = false;
  std::string_view description;
  int64_t minimum = 0;
  int64_t maximum = INT32_MAX;
};

struct Tool;

class Arguments {
 public:
  static Result<Arguments> check(const Tool& tool, json::value given);

  std::string text(std::string_view name) const;
  uint64_t number(std::string_view name, uint64_t otherwise) const;
  bool flag(std::string_view name) const;

 private:
  json::object values_;
};

// What a running call shares with the session.
struct CallState {
  explicit CallState(Loop& loop) : changed(loop) {}
  void cancel();

  Event changed;
  Cancellation cancellation;
  bool finished = false;
  bool reporting = false;
  uint64_t output_bytes = 0;
  // Those that the response carries.
  std::vector<Notice> notices;
};

struct ToolCall {
  Workspace* workspace = nullptr;
  Arguments arguments;
  std::shared_ptr<CallState> state;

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
};

struct Tool {
  std::string_view name;
  std::span<const Parameter> parameters;
  bool read_only = false;
  // Withheld by tools.shell = false.
  bool needs_shell = true;
  std::string (*describe)(const SandboxFacts&) = nullptr;
  Task<Result<ToolResult>> (*run)(ToolCall) = nullptr;
};

Tool bash_tool();
Tool read_file_tool();
Tool write_file_tool();
Tool edit_file_tool();
Tool workspace_status_tool();

// These three share one rule, so a tool is listed exactly when it can be called.
json::array offered_tools_json(const SandboxFacts& facts);
json::array missing_tools_json(const SandboxFacts& facts);
Result<const Tool*> find_offered_tool(std::string_view name, const SandboxFacts& facts);

json::object input_schema(const Tool& tool);
json::object tool_result_json(Result<ToolResult> outcome, const News& news);
// "CODE: message", and the hint.
std::string error_text(const Error& error);

}  // namespace carrel::api::mcp
