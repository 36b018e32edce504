#include <sys/prctl.h>
#include <sys/stat.h>

#include <csignal>

#include "base/files.h"
#include "base/text.h"
#include "base/version.h"
#include "guest/server.h"

int main() {
  using namespace carrel;
  // As anything but PID 1 of its own namespace, the guest would act on the machine that it runs on.
  if (::getpid() != 1) {
    write_fully(STDERR_FILENO, concat("carrel-guest ", kVersion,
                                      " runs inside a sandbox. Use `carrel` instead.\n"));
    return 2;
  }
  // Keeps a workload with our uid away from our memory and descriptors.
  if (::prctl(PR_SET_DUMPABLE, 0) != 0) return 1;
  ::umask(022);
  std::signal(SIGPIPE, SIG_IGN);
  return guest::serve() ? 0 : 1;
}
