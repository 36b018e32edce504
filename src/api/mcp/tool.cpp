#include "api/mcp/tool.h"

#include <boost/json/parse.hpp>

#include "api/shapes.h"
#include "base/text.h"

namespace carrel::api::mcp {
namespace {

std::span<const Tool> all_tools() {
  static const std::array tools{bash_tool(),      read_file_tool(),        write_file_tool(),
                                edit_file_tool(), workspace_status_tool(), request_access_tool()};
  return tools;
}

// Empty for a tool that is offered.
std::string_view why_missing(const Tool& tool, const SandboxFacts& facts) {
  if (!tool.needs_shell) return "";
  if (!facts.environment.shell_tools) return "the environment sets tools.shell = false";
  return facts.shell_granted ? "" : "this token lacks the grant 'shell'";
}

json::object text_block(std::string_view text) {
  return {{"type", "text"}, {"text", to_utf8(text)}};
}

ToolResult refusal(const Error& error) {
  return {.text = error_text(error),
          .structured = json::parse(error_json(error)).as_object(),
          .is_error = true};
}

}  // namespace

void CallState::cancel() {
  cancellation.cancel();
  changed.notify();
}

Task<Result<std::shared_ptr<Sandbox>>> ToolCall::sandbox() const {
  auto acquired = co_await workspace->sandbox(who);
  CARREL_CO_CHECK(state->cancellation.check());
  co_return acquired;
}

json::array offered_tools_json(const SandboxFacts& facts) {
  json::array offered;
  for (const Tool& tool : all_tools()) {
    if (!why_missing(tool, facts).empty()) continue;
    offered.push_back(json::object{
        {"name", tool.name},
        {"description", tool.describe(facts)},
        {"inputSchema", object_schema(tool.parameters)},
        {"annotations",
         json::object{{"readOnlyHint", tool.read_only},
                      {"openWorldHint",
                       tool.needs_shell && !facts.environment.boundary.network.allow.empty()}}}});
  }
  return offered;
}

json::array missing_tools_json(const SandboxFacts& facts) {
  json::array missing;
  for (const Tool& tool : all_tools()) {
    const std::string_view reason = why_missing(tool, facts);
    if (!reason.empty()) missing.push_back(json::object{{"name", tool.name}, {"reason", reason}});
  }
  return missing;
}

Result<const Tool*> find_offered_tool(std::string_view name, const SandboxFacts& facts) {
  const std::string hint = "call workspace_status with {} to see the tools";
  for (const Tool& tool : all_tools()) {
    if (tool.name != name) continue;
    const std::string_view reason = why_missing(tool, facts);
    if (reason.empty()) return &tool;
    return fail(facts.environment.shell_tools ? Code::not_granted : Code::unknown_tool,
                concat(quote(name), " is not offered: ", reason), hint);
  }
  return fail(Code::unknown_tool, concat("there is no tool ", quote(name)), hint);
}

std::string error_text(const Error& error) {
  return masked(concat(code_name(error.code), ": ", error.message,
                       error.hint.empty() ? "" : "\nhint: ", error.hint));
}

json::object tool_result_json(Result<ToolResult> outcome, const News& news) {
  ToolResult result = outcome ? std::move(*outcome) : refusal(outcome.error());
  json::array content;
  json::array remarks;
  const auto add_remarks = [&](const std::vector<std::string>& sentences) {
    if (sentences.empty()) return;
    content.push_back(text_block("carrel: " + join(sentences, "\ncarrel: ")));
    for (const std::string& sentence : sentences) remarks.emplace_back(to_utf8(sentence));
  };
  for (const Notice& notice : news.notices)
    content.push_back(text_block("carrel: " + notice_line(notice)));
  add_remarks(news.remarks);
  if (result.image) {
    content.push_back(json::object{
        {"type", "image"}, {"data", result.image->base64}, {"mimeType", result.image->media_type}});
  } else if (!result.text.empty() || result.remarks.empty()) {
    content.push_back(text_block(result.text));
  }
  add_remarks(result.remarks);
  json::object shaped{{"content", std::move(content)}, {"isError", result.is_error}};
  if (result.structured) {
    // Some clients show the model the structured content alone.
    if (!news.notices.empty()) (*result.structured)["notices"] = notices_json(news.notices);
    if (!remarks.empty()) (*result.structured)["remarks"] = std::move(remarks);
    shaped["structuredContent"] = std::move(*result.structured);
  }
  return shaped;
}

}  // namespace carrel::api::mcp
