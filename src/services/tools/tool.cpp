#include "services/tools/tool.h"

#include "lib/base/text.h"

namespace carrel::tools {

std::span<const Builtin> builtin_tools() {
  static const std::array tools{bash_tool(),           read_file_tool(),         write_file_tool(),
                                edit_file_tool(),      workspace_status_tool(),  workspace_tool(),
                                request_access_tool(), workspace_changes_tool(), job_output_tool(),
                                job_stop_tool(),       run_code_tool()};
  return tools;
}

void CallState::cancel() {
  cancellation.cancel();
  changed.notify();
}

void CallState::relay_progress(const json::object& report) {
  constexpr size_t kMostUnsent = 256;
  if (!reporting) return;
  if (progress.size() == kMostUnsent) progress.pop_front();
  progress.push_back(report);
  changed.notify();
}

Task<Result<std::shared_ptr<SandboxHandle>>> ToolCall::sandbox() {
  if (!held || !held->alive()) {
    CARREL_CO_TRY(held, co_await tool_session->sandbox(who, is_interactive()));
  }
  CARREL_CO_CHECK(state->cancellation.check());
  co_return held;
}

std::string about_server(const ToolServer& server, const Authority& who, const Error& error) {
  const bool shows_words = !error.hint.empty() && (server.in_sandbox() || who.scope.admin);
  return masked(concat("the server ", quote(server.key), " ", error.message,
                       shows_words ? "; it last wrote: " + error.hint : ""));
}

}  // namespace carrel::tools
