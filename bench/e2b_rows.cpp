#include <cstdio>
#include <sstream>
#include "install.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "rows.h"

namespace carrel::bench {

void e2b(const std::string& program) {
  constexpr int kRounds = 200;
  const Install install(program, {});
  const std::string folder = parent_of(program) + "/mcp";
  Program client = install.carrel({});
  client.argv.insert(client.argv.begin(), {folder + "/new-node/bin/node",
                                           folder + "/bench/e2b_client.mjs", concat(kRounds)});
  std::istringstream said(output_of(client));
  Timings calls;
  uint64_t growth = 0;
  if (!(said >> calls.ours_ms >> calls.peer_ms >> growth))
    throw std::runtime_error("the client printed no figures");
  const double wrapped_ms =
      compare(running(bubblewrap()), [] {}, kRounds, std::chrono::milliseconds(10)).ours_ms;
  report("E2B create, command and kill", "stub + bwrap",
         {calls.ours_ms, calls.peer_ms + wrapped_ms}, 0);
  std::printf("  the stub takes %.3f ms, and bubblewrap %.3f ms\n", calls.peer_ms, wrapped_ms);
  report("  less one run of bubblewrap", "stub", {calls.ours_ms - wrapped_ms, calls.peer_ms}, 1.5);
  std::printf("  1 GiB in and out: the daemon's peak memory grew by %lu KiB\n", growth);
}

}  // namespace carrel::bench
