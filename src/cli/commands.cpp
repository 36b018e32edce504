#include "cli/commands.h"

namespace carrel::cli {

Job call_daemon(wire::DaemonRequest request, RelayOptions how) {
  return [request = std::move(request), how]() -> Result<int> {
    CARREL_TRY(Call call, Call::open(request));
    return relay(call, how);
  };
}

Result<> print(std::string_view text) { return write_output(STDOUT_FILENO, text); }

}  // namespace carrel::cli
