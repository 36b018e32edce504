#include <csignal>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "programs/connect/tunnel.h"
#include "protocol/daemon_calls.h"

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
int main(int argc, char** argv) {
  using namespace carrel;
  if (argc != 2 || argv[1] != wire::kTunnel) {
    write_fully(STDERR_FILENO, concat("carrel-connect ", kVersion,
                                      " is started by carrel when CARREL_URL is set.\n"));
    return 2;
  }
  std::signal(SIGPIPE, SIG_IGN);
  connect::run_tunnel(Fd(STDIN_FILENO), Fd(wire::kDaemonStarter));
  return 0;
}
