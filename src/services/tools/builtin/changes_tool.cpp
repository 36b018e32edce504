#include "lib/base/text.h"
#include "sandbox/live_changes.h"
#include "services/tools/tool.h"
#include "services/views/change_views.h"

namespace carrel::tools {
namespace {

constexpr auto kChangesParameters = std::to_array<Parameter>({
    {"paths", Parameter::Type::string_list, false,
     "Only these files or folders, from the top of the mount. Default: all."},
});

std::string describe_changes(const SandboxFacts& /*facts*/) {
  return "Shows what the sandbox has changed in its private copy of the user's files, as the user "
         "will see it: a list, and then a patch. Files that git ignores are only counted. It "
         "changes nothing, and only the user can apply the changes.";
}

Task<Result<ToolResult>> show_changes(ToolCall* call) {
  CARREL_CO_TRY(const auto sandbox, co_await call->sandbox());
  const std::vector<std::string> paths = call->arguments.list("paths");
  CARREL_CO_TRY(
      const wire::ChangeReport report,
      co_await read_changes(sandbox.get(), wire::ChangesCall::Action::readable_patch, paths));
  const ChangeSummary summary = summarize(report.changes, 100);
  ToolResult result{
      .text = concat(
          count_changes(summary), "\n", join(summary_lines(summary), "\n"), "\n\n",
          report.patch.substr(
              0, character_boundary(report.patch, std::min(kModelOutput, report.patch.size())))),
      .remarks = report.remarks};
  if (report.patch.size() > kModelOutput)
    result.remarks.emplace_back("the patch was cut short; name fewer paths to see the rest");
  co_return result;
}

}  // namespace

Builtin workspace_changes_tool() {
  return {.name = kChangesTool,
          .parameters = kChangesParameters,
          .read_only = true,
          .serves_inside = true,
          .needs_review_mount = true,
          .describe = describe_changes,
          .run = show_changes};
}

}  // namespace carrel::tools
