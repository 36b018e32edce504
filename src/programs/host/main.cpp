#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "programs/host/host.h"
#include "programs/host/standard_streams.h"
#include "protocol/host_options.h"

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory, when to abort is right.
int main(int argc, char** argv) {
  using namespace carrel;
  const std::vector<std::string_view> words(argv + 1, argv + argc);
  const wire::HostOptions options{std::ranges::count(words, wire::kPacedArgument) > 0,
                                  std::ranges::count(words, wire::kShutNetworkArgument) > 0};
  if (words.empty() || !words[0].starts_with('/')) {
    write_fully(STDERR_FILENO,
                "carrel-host keeps sandboxes for a daemon on another machine, which starts it.\n");
    return 2;
  }
  std::signal(SIGPIPE, SIG_IGN);
  ::umask(022);
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  Result<Fd> stream = host::join_standard_streams(options.is_paced);
  if (!stream) {
    write_fully(STDERR_FILENO, error_lines(stream.error()));
    return 1;
  }
  Loop loop;
  host::Host host(loop, argv[1], options.shuts_network);
  loop.run(host.serve(std::move(*stream)));
  return 0;
}
