#include <fcntl.h>

#include <cstdio>

#include <future>
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "rows.h"

namespace carrel::bench {

using namespace std::chrono_literals;

constexpr uint64_t kGibibyte = 1ULL << 30U;

Program on_host(std::vector<std::string> argv) {
  return {std::move(argv),
          {"LANG=C.UTF-8", "PATH=/usr/bin:/bin", "HOME=/nonexistent", "SHELL=/bin/bash"}};
}

Program bubblewrap() {
  return on_host({"/usr/bin/bwrap", "--unshare-all", "--ro-bind", "/usr",    "/usr",  "--symlink",
                  "usr/bin",        "/bin",          "--symlink", "usr/lib", "/lib",  "--symlink",
                  "usr/lib64",      "/lib64",        "--proc",    "/proc",   "--dev", "/dev",
                  "--tmpfs",        "/tmp",          "true"});
}

std::function<void()> running(Program program) {
  return [program = std::move(program)] { run(program); };
}

void report(const char* work, const char* peer, Timings timings, double target) {
  const double ratio = timings.ours_ms / timings.peer_ms;
  std::printf("%-34s %8.3f ms  %-13s %8.3f ms  ratio %.2f", work, timings.ours_ms, peer,
              timings.peer_ms, ratio);
  if (timings.our_p99_ms > 0)
    std::printf("  p99 %.2f and %.2f", timings.our_p99_ms, timings.peer_p99_ms);
  if (target > 0) std::printf("  (target %g: %s)", target, ratio <= target ? "met" : "MISSED");
  std::printf("\n");
}

namespace {

void fresh(const std::string& program) {
  const Install install(program, {});
  report("fresh sandbox", "bubblewrap",
         compare(running(install.carrel({"exec", "--", "true"})), running(bubblewrap()), 200, 20ms),
         0.4);
}

void unpooled(const std::string& program) {
  const Install install(program, {"CARREL_POOL=0"});
  report("fresh sandbox, no pool", "bubblewrap",
         compare(running(install.carrel({"exec", "--", "true"})), running(bubblewrap()), 200, 20ms),
         1.2);
}

void live(const std::string& program) {
  const Install install(program, {});
  report("command in a live sandbox", "true",
         compare(running(install.carrel({"exec", "-c", "live", "--", "true"})),
                 running(on_host({"/usr/bin/true"})), 1000, 0ms),
         2.2);
}

void mcp(const std::string& program) {
  const Install install(program, {});
  McpSession session(install.carrel({"mcp", "-c", "mcp"}));
  const auto run_true = [&] {
    // With a progress token, as the real clients send.
    session.request("tools/call",
                    R"({"name":"bash","arguments":{"command":"true"},"_meta":{"progressToken":1}})",
                    R"("exit_code":0)");
  };
  report("MCP bash call", "bash -c true",
         compare(run_true, running(on_host({"/bin/bash", "-c", "true"})), 1000, 0ms), 1.5);
}

// Returns the writer's peak memory in KiB, taken just before the end.
uint64_t read_gibibyte(const Program& writer) {
  Pipe pipe = must(make_pipe());
  const pid_t pid = start(writer, -1, pipe.write.get());
  pipe.write.reset();
  std::string buffer(128 << 10U, '\0');
  uint64_t total = 0;
  uint64_t peak = 0;
  while (const size_t count = must(read_some(pipe.read.get(), buffer.data(), buffer.size()))) {
    total += count;
    if (peak == 0 && total > kGibibyte - (16U << 20U)) peak = kibibytes(pid, "status", "VmHWM:");
  }
  finish(pid);
  if (total != kGibibyte) throw std::runtime_error("bytes went missing");
  return peak;
}

void stream_with(const std::string& program, const char* work, const char* setting, double target) {
  const Install install(program, {setting});
  const std::string size = concat(kGibibyte);
  const Program inside = install.carrel({"exec", "--", "head", "-c", size, "/dev/zero"});
  const Program outside = on_host({"/usr/bin/head", "-c", size, "/dev/zero"});
  const pid_t daemon = install.daemon();
  const uint64_t before = kibibytes(daemon, "status", "VmHWM:");
  uint64_t cli = 0;
  report(work, "plain pipe",
         compare([&] { cli = read_gibibyte(inside); }, [&] { read_gibibyte(outside); }, 5, 20ms),
         target);
  std::printf("  peak memory: the CLI %lu KiB; the daemon grew by %lu KiB\n", cli,
              std::max(before, kibibytes(daemon, "status", "VmHWM:")) - before);
}

void stream(const std::string& program) {
  stream_with(program, "1 GiB through stdout", "CARREL_PASS_DESCRIPTORS=1", 2);
  stream_with(program, "the same, in frames only", "CARREL_PASS_DESCRIPTORS=0", 0);
}

// The time of each start, with `callers` threads that each make theirs back to back.
std::vector<double> start_at_once(const Program& program, int callers, int starts) {
  const auto call = [&] {
    std::vector<double> times(starts / callers);
    for (double& each : times) each = milliseconds_of(running(program));
    return times;
  };
  std::vector<std::future<std::vector<double>>> threads(callers);
  for (auto& each : threads) each = std::async(std::launch::async, call);
  std::vector<double> all;
  for (auto& each : threads) std::ranges::copy(each.get(), std::back_inserter(all));
  return all;
}

void burst(const std::string& program) {
  constexpr int kStarts = 400;
  const Install install(program, {});
  for (const int callers : {1, 8}) {
    std::vector<double> ours;
    std::vector<double> theirs;
    const auto many = [&](Program one, std::vector<double>& times) {
      return [&, one = std::move(one)] {
        std::ranges::copy(start_at_once(one, callers, kStarts), std::back_inserter(times));
      };
    };
    const Timings series = compare(many(install.carrel({"exec", "--", "true"}), ours),
                                   many(bubblewrap(), theirs), 5, 500ms);
    const double ratio = series.peer_ms / series.ours_ms;
    std::printf("%-34s %8.0f /s  %-13s %8.0f /s  ratio %.2f  p99 %.2f and %.2f%s\n",
                concat("starts, ", callers, " at a time").c_str(), kStarts * 1000 / series.ours_ms,
                "bubblewrap", kStarts * 1000 / series.peer_ms, ratio, percentile(ours, 99),
                percentile(theirs, 99),
                callers == 1   ? ""
                : ratio >= 1.1 ? "  (at least 1.1: met)"
                               : "  (at least 1.1: MISSED)");
  }
}

struct Row {
  std::string_view name;
  void (*measure)(const std::string& program);
};
constexpr auto kRows = std::to_array<Row>({{"fresh", fresh},     {"unpooled", unpooled},
                                           {"live", live},       {"mcp", mcp},
                                           {"stream", stream},   {"density", density},
                                           {"burst", burst},     {"http", http},
                                           {"wake", wake},       {"image", image},
                                           {"files", files},     {"bounded", bounded},
                                           {"egress", egress},   {"tls", tls},
                                           {"mounted", mounted}, {"gateway", gateway},
                                           {"bundles", bundles}, {"listing", listing},
                                           {"turns", turns},     {"chunks", chunks},
                                           {"e2b", e2b},         {"ssh", ssh},
                                           {"peers", peers},     {"growth", growth},
                                           {"tenfold", tenfold}, {"neighbours", neighbours},
                                           {"review", review},   {"trees", trees},
                                           {"copies", copies},   {"project", project},
                                           {"attach", attach}});

}  // namespace
}  // namespace carrel::bench

int main(int argc, char** argv) try {
  using carrel::bench::kRows;
  using carrel::bench::Row;
  const std::vector<std::string_view> wanted(argv + std::min(argc, 2), argv + argc);
  const auto is_row = [](std::string_view name) {
    return std::ranges::count(kRows, name, &Row::name) > 0;
  };
  if (argc < 2 || !std::ranges::all_of(wanted, is_row)) {
    std::fputs("usage: carrel-bench PATH_TO_CARREL [ROW...]\nrows:", stderr);
    for (const Row& row : kRows) std::fputs(carrel::concat(" ", row.name).c_str(), stderr);
    std::fputs("\n", stderr);
    return 2;
  }
  for (const Row& row : kRows) {
    if (wanted.empty() || std::ranges::count(wanted, row.name) > 0) row.measure(argv[1]);
    std::fflush(stdout);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "carrel-bench: %s\n", error.what());
  return 1;
}
