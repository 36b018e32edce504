#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "programs/launcher/keeper.h"
#include "programs/launcher/launcher.h"
#include "protocol/launcher_calls.h"

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory, when to abort is right.
int main(int argc, char** argv) {
  using namespace carrel;
  if (argc > 3 && argv[1] == wire::kKeepServer)
    return launcher::keep_server(argv[2], {argv + 3, argv + argc});
  if (::fchdir(wire::kLauncherFolder) != 0) {
    write_fully(STDERR_FILENO, concat("carrel-launcher ", kVersion,
                                      " is started by the daemon. Use `carrel` instead.\n"));
    return 2;
  }
  ::close(wire::kLauncherFolder);
  // Plans give exact file modes, which no umask may alter.
  ::umask(0);
  reset_signals();
  const Result<> served = launcher::serve();
  if (!served)
    write_fully(STDERR_FILENO, concat("carrel-launcher: ", served.error().message, "\n"));
  return served ? 0 : 1;
}
