#include "lib/async/child.h"

#include <sys/resource.h>
#include <csignal>

#include "lib/base/scope.h"
#include "lib/base/system.h"
#include "support.h"

namespace carrel {
namespace {

Task<> kill_and_reap(Child* child, int* status) {
  child->kill();
  *status = co_await child->wait();
}

TEST(Child, IsKilledAndReapedWithNoDescriptorToSpare) {
  Loop loop;
  // The loop opens its own descriptors at its first use.
  const WatchedFd first_use(loop, make_pipe().value().read);
  const pid_t pid = spawn_program({"/bin/sleep", "600"}, {}, {}).value();
  rlimit usual{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit none{0, usual.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &none), 0);
  const AtExit restore([&] { ::setrlimit(RLIMIT_NOFILE, &usual); });

  Child child(loop, pid);
  int status = 0;
  loop.run(kill_and_reap(&child, &status));
  EXPECT_EQ(status, 128 + SIGKILL);
}

}  // namespace
}  // namespace carrel
