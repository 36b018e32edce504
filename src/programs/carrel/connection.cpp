#include "programs/carrel/connection.h"

#include <sys/socket.h>

#include <fcntl.h>
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "model/config/daemon_settings.h"
#include "programs/carrel/daemon_control.h"
#include "protocol/daemon_calls.h"

namespace carrel::cli {
namespace {

// TLS and name look-ups are in a separate program, carrel-connect, so that the CLI stays static and
// small.
Result<Fd> connect_to_server() {
  CARREL_TRY(SocketPair stream, make_bulk_socket_pair());
  CARREL_TRY(const Fd nowhere, open_path("/dev/null", O_WRONLY));
  std::vector<std::string> variables =
      environment_variables(std::array{wire::kUrlVariable, wire::kTokenVariable});
  for (std::string& each : environment_variables(kNetworkVariables))
    variables.push_back(std::move(each));
  CARREL_CHECK(start_and_await_report("carrel-connect", wire::kTunnel, variables,
                                      stream.theirs.get(), nowhere.get()));
  return std::move(stream.ours);
}

}  // namespace

bool uses_server() { return environment_variable(wire::kUrlVariable).has_value(); }

Result<Fd> connect_to_daemon() {
  if (uses_server()) return connect_to_server();
  CARREL_TRY(const Home home, Home::locate());
  return connect_or_start(home);
}

}  // namespace carrel::cli
