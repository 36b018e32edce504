#include <csignal>

#include "base/files.h"
#include "base/text.h"
#include "base/version.h"
#include "connect/tunnel.h"
#include "wire/daemon_calls.h"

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
