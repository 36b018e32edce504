#include <sys/prctl.h>
#include <sys/stat.h>

#include <csignal>

#include "lib/base/files.h"
#include "lib/base/lineage.h"
#include "programs/guest/bare.h"
#include "programs/guest/server.h"
#include "programs/guest/shim.h"
#include "programs/guest/sudo.h"
#include "protocol/launcher_calls.h"

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory, when to abort is right.
int main(int argc, char** argv) {
  using namespace carrel;
  if (argc > 0 && name_of(argv[0]) == "sudo") return guest::run_sudo({argv + 1, argv + argc});
  // The guest serves only as PID 1 of its own namespace, or on a machine rented for it. Anywhere
  // else it would act on processes and files that are not the sandbox's.
  const bool serves_bare = argc == 2 && argv[1] == wire::kServeBare && guest::is_bare();
  if (!serves_bare && (::getpid() != 1 || argc > 1))
    return guest::run_shim({argv + 1, argv + argc});
  guest::guest_pid();
  if (serves_bare && ::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) return 1;
  // Keeps a workload that has the guest's uid from reaching the guest's memory and descriptors.
  if (::prctl(PR_SET_DUMPABLE, 0) != 0) return 1;
  ::umask(022);
  std::signal(SIGPIPE, SIG_IGN);
  const Result<> served = guest::serve();
  // In a PID namespace, the kernel kills the remaining processes when PID 1 exits. A bare guest
  // must kill them itself.
  if (serves_bare) end_all_workloads();
  return served ? 0 : 1;
}
