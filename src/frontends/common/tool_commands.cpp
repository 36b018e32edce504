#include "frontends/common/tool_commands.h"

#include "frontends/common/tables.h"
#include "lib/base/text.h"
#include "services/tools/calls.h"
#include "services/tools/result.h"
#include "services/tools/survey.h"

namespace carrel::frontends {
namespace {

constexpr size_t kLongestSummary = 80;

std::string first_sentence(std::string_view description) {
  const std::string_view start =
      description.substr(0, std::min(description.find(". "), description.find('\n')));
  return start.size() <= kLongestSummary
             ? std::string(start)
             : concat(start.substr(0, character_boundary(start, kLongestSummary)), "…");
}

std::string own_lines(const std::vector<std::string>& remarks, std::string_view start = "") {
  std::string lines;
  for (const std::string& remark : remarks)
    lines += concat("carrel: ", start, printable(remark), "\n");
  return lines;
}

wire::ToolReport list_report(const tools::Catalogue& catalogue, bool as_json) {
  json::array all = offered_json(catalogue);
  Table table{{"NAME", "KIND", "STATE", "ABOUT"}};
  for (json::value& each : all) {
    json::object& tool = each.get_object();
    tool["offered"] = true;
    table.push_back({text_at(&tool, "name"), text_at(&tool, "kind"),
                     tool["ask"] == true ? "asks" : "offered",
                     first_sentence(text_at(&tool, "description"))});
  }
  for (const tools::MissingTool& each : catalogue.missing) {
    all.push_back(
        json::object{{"name", each.name}, {"offered", false}, {"reason", to_utf8(each.reason)}});
    table.push_back({each.name, "-", "missing", each.reason});
  }
  return {0, as_json ? json_text(all) + "\n" : format_table(table),
          own_lines(catalogue.warnings, "warning: ")};
}

wire::ToolReport call_report(tools::ToolResult result, bool as_json) {
  wire::ToolReport report{uint8_t{result.is_error}, "", own_lines(result.remarks)};
  report.out = as_json ? json_text(tool_result_json(std::move(result), {})) : plain_text(result);
  if (!report.out.empty() && !report.out.ends_with('\n')) report.out += '\n';
  return report;
}

}  // namespace

Task<Result<wire::ToolReport>> run_tool_command(tools::ToolCall* call, wire::ToolCommand command) {
  if (!command.tool) {
    CARREL_CO_TRY(const tools::Catalogue catalogue, co_await tools::survey(call));
    co_return list_report(catalogue, command.json);
  }
  Result<json::value> arguments;
  if (!command.arguments.empty())
    arguments = parse_json(command.arguments, "the text of the arguments", {kWholeJson});
  if (!arguments)
    co_return fail(arguments.error().code, arguments.error().message,
                   R"(give one JSON object, such as '{"path": "a.txt"}')");
  tools::CallOutcome outcome =
      co_await tools::call_tool(call, *command.tool, std::move(*arguments));
  CARREL_CO_TRY(tools::ToolResult result, std::move(outcome.result));
  co_return call_report(std::move(result), command.json);
}

}  // namespace carrel::frontends
