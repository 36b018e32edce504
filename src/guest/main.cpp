#include <sys/prctl.h>
#include <sys/stat.h>

#include <csignal>

#include "base/files.h"
#include "guest/server.h"
#include "guest/shim.h"
#include "guest/sudo.h"

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory, when to abort is right.
int main(int argc, char** argv) {
  using namespace carrel;
  if (argc > 0 && name_of(argv[0]) == "sudo") return guest::run_sudo({argv + 1, argv + argc});
  // As anything but PID 1 of its own namespace, the guest would act on the machine that it runs on.
  if (::getpid() != 1 || argc > 1) return guest::run_shim({argv + 1, argv + argc});
  // Keeps a workload with our uid away from our memory and descriptors.
  if (::prctl(PR_SET_DUMPABLE, 0) != 0) return 1;
  ::umask(022);
  std::signal(SIGPIPE, SIG_IGN);
  return guest::serve() ? 0 : 1;
}
