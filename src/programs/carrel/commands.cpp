#include "programs/carrel/commands.h"

#include <algorithm>

#include "programs/carrel/connection.h"

namespace carrel::cli {

std::vector<Subcommand> subcommands() {
  std::vector<Subcommand> all;
  for (const auto group : {sandbox_commands, turn_commands, conversation_commands,
                           boundary_commands, content_commands, tool_commands, daemon_commands}) {
    std::ranges::copy(group(), std::back_inserter(all));
  }
  return all;
}

Job call_daemon(wire::DaemonRequest request, RelayOptions how) {
  return [request = std::move(request), how]() -> Result<int> {
    CARREL_TRY(Call call, Call::open(request));
    return relay(call, how);
  };
}

Result<int> call_with_input(const wire::DaemonRequest& request, Fd input) {
  if (uses_server()) {
    if (::dup2(input.get(), STDIN_FILENO) < 0) return fail_errno("read the input");
    return call_daemon(request, {.send_input = true})();
  }
  CARREL_TRY(Call call, Call::open(request, std::move(input)));
  return relay(call, {});
}

wire::Meter meter_for(const Options& options) {
  if (options.json || options.quiet) return wire::Meter::none;
  return ::isatty(STDERR_FILENO) != 0 ? wire::Meter::bar : wire::Meter::lines;
}

Result<> print(std::string_view text) { return write_output(STDOUT_FILENO, text); }

}  // namespace carrel::cli
