// How Carrel does with many sandboxes, with much stored, and beside a noisy neighbour.
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "rows.h"

namespace carrel::bench {
namespace {

using namespace std::chrono_literals;

// The machine's, once the kernel has finished what it puts off. Caches that it could drop count
// too.
uint64_t used_kibibytes() {
  std::this_thread::sleep_for(2s);
  const auto field = [](const char* key) { return kibibytes("/proc/meminfo", key); };
  return field("MemTotal:") - field("MemFree:");
}

uint64_t process_kibibytes(const Install& install) {
  uint64_t sum = 0;
  for (const pid_t pid : with_descendants(install.daemon()))
    sum += kibibytes(pid, "smaps_rollup", "Pss:");
  return sum;
}

Program in_live(const Install& install, std::string_view name, std::string script = {}) {
  if (script.empty()) return install.carrel({"exec", "-c", std::string(name), "--", "true"});
  return install.carrel({"exec", "-c", std::string(name), "--", "sh", "-ec", std::move(script)});
}

// `scale` is 1 or 10.
void fill(const Install& install, int scale) {
  for (int i = 0; i < 100 * scale; ++i) {
    run(in_live(install, concat("c", i)));
    run(install.carrel({"sleep", concat("c", i)}));
  }
  run(in_live(install, "talk"));
  McpSession session(install.carrel({"mcp", "-c", "talk"}));
  for (int i = 0; i < 1000 * scale; ++i)
    session.request("tools/call", R"({"name":"workspace_status","arguments":{}})", "content");
  if (std::ranges::count(output_of(install.carrel({"events", "talk"})), '\n') < 1000 * scale)
    throw std::runtime_error("the calls left too few events");
  run(in_live(install, "files",
              concat("mkdir tree; cd tree; seq ", 2000 * scale, " | xargs touch")));
}

void report_growth(const char* what, const Install& large, const Install& small) {
  const auto peak = [](const Install& each) {
    return kibibytes(each.daemon(), "status", "VmHWM:");
  };
  std::printf("  %s: the daemon's peak memory is %lu KiB, and with a tenth, %lu KiB\n", what,
              peak(large), peak(small));
}

struct Noise {
  const char* work;
  const char* script;
};

constexpr auto kNoises = std::to_array<Noise>({
    {"beside one that forks",
     "exec 2>&-; while :; do (while :; do sleep 0.05 & done) & wait; done"},
    {"beside one that allocates", "exec 2>&-; while :; do tail /dev/zero; done"},
    {"beside one that writes", "while :; do head -c 8M /dev/zero >file; done"},
    {"beside one that prints", "exec yes"},
});

}  // namespace

void density(const std::string& program) {
  constexpr uint64_t kMostKibibytes = uint64_t{12} << 20U;
  const Install crowded(program, {});
  const Install alone(program, {});
  for (const Install* each : {&crowded, &alone}) run(in_live(*each, "c0"));
  const uint64_t processes_before = process_kibibytes(crowded);
  const uint64_t before = used_kibibytes();
  const uint64_t cap = std::min(kMostKibibytes, kibibytes("/proc/meminfo", "MemAvailable:") / 2);
  int live = 1;
  uint64_t grown = 0;
  const auto each_of = [&live](uint64_t sum) { return sum / std::max(live - 1, 1); };
  for (const int step : {250, 500, 1000, 2000, 4000, 7000, 10000}) {
    if (each_of(grown) * step > cap) break;
    const int earlier = live;
    const auto began = Clock::now();
    for (; live < step; ++live) run(in_live(crowded, concat("c", live)));
    const std::chrono::duration<double, std::milli> took = Clock::now() - began;
    grown = std::max(used_kibibytes(), before) - before;
    std::printf("  %5d live: %6.2f ms for each new one; %4lu KiB each in all, %3lu in processes\n",
                live, took.count() / (live - earlier), each_of(grown),
                each_of(process_kibibytes(crowded) - processes_before));
  }
  if (keyed_number(output_of(crowded.carrel({"status"})), "sandboxes") != live)
    throw std::runtime_error("not all the sandboxes are live");
  const uint64_t each = each_of(grown);
  std::printf("%-34s %8lu KiB, the kernel's included  (target 1024: %s)\n", "idle sandbox", each,
              each <= 1024 ? "met" : "MISSED");
  report(concat("a command with ", live, " live").c_str(), "with one",
         compare(running(in_live(crowded, "c0")), running(in_live(alone, "c0")), 1000, 0ms), 1.25);
  const auto fresh_in = [](const Install& install) {
    return running(install.carrel({"exec", "--", "true"}));
  };
  report("a fresh sandbox with as many", "with one",
         compare(fresh_in(crowded), fresh_in(alone), 200, 20ms), 0);
}

void growth(const std::string& program) {
  const Install large(program, {});
  const Install small(program, {});
  fill(large, 10);
  fill(small, 1);
  const auto both = [&](const char* work, const std::vector<std::string>& arguments, int rounds,
                        double target, const std::function<void()>& prepare = {}) {
    report(work, "a tenth",
           compare(running(large.carrel(arguments)), running(small.carrel(arguments)), rounds, 0ms,
                   prepare),
           target);
  };
  both("a command, 1,000 conversations", {"exec", "-c", "c0", "--", "true"}, 500, 1.25);
  both("listing 1,000 conversations", {"ls", "--json"}, 100, 10);
  both("reading 10,000 events", {"events", "talk", "--json"}, 21, 10);
  both("a command, 10,000 events", {"exec", "-c", "talk", "--", "true"}, 100, 1.25);
  const auto on_both = [&](const std::vector<std::string>& arguments) {
    return [&, arguments] {
      for (const Install* each : {&large, &small}) run(each->carrel(arguments));
    };
  };
  both("a snapshot of 20,000 files", {"snapshot", "create", "files"}, 5, 10);
  report_growth("after all that", large, small);
  both("starting the daemon on all that", {"ls", "--quiet"}, 11, 10, on_both({"stop"}));
}

void tenfold(const std::string& program) {
  const Install large(program, {});
  const Install small(program, {});
  const std::string source = large.home() + "-source";
  const AtExit remove([&] { std::ignore = remove_tree(source); });
  run(on_host(
      {"/bin/sh", "-ec", R"(mkdir "$0"; cd "$0"; seq 500000 | split -a 3 -l 100)", source}));
  const auto on_both = [&](const std::function<void(const Install&, int scale)>& work) {
    work(large, 10);
    work(small, 1);
  };
  const auto both = [&](const char* work, const std::vector<std::string>& arguments, int rounds,
                        const std::function<void()>& prepare = {}) {
    report(work, "a tenth",
           compare(running(large.carrel(arguments)), running(small.carrel(arguments)), rounds, 5ms,
                   prepare),
           10);
  };

  on_both([](const Install& install, int scale) {
    for (int i = 0; i < 3 * scale; ++i) {
      run(in_live(install, "layers", concat("touch ", i)));
      run(install.carrel({"snapshot", "create", "layers"}));
    }
    run(in_live(install, "base"));
    run(install.carrel({"image", "commit", "base", "layered"}));
    install.store_environment("layered", "image = 'layered'");
    for (int i = 1; i < 3 * scale; ++i) {
      run(install.carrel(
          {"exec", "-c", concat("i", i), "-e", "layered", "--", "touch", concat(i)}));
      run(install.carrel({"image", "commit", concat("i", i), "layered"}));
      run(install.carrel({"rm", concat("i", i)}));
      install.store_environment("layered", "image = 'layered'");
    }
  });
  both("a fresh sandbox on 30 layers", {"exec", "-e", "layered", "--", "test", "-e", "2"}, 100);
  both("a wake after 30 snapshots", {"exec", "-c", "layers", "--json", "--", "true"}, 50, [&] {
    on_both([](const Install& install, int) { run(install.carrel({"sleep", "layers"})); });
  });

  on_both([&](const Install& install, int scale) {
    run(install.carrel({"exec", "-c", "changed", concat("--mount=", source, ":/workspace:review"),
                        "--", "sh", "-ec",
                        concat("for f in $(ls | head -", 500 * scale, "); do echo >>$f; done")}));
  });
  both("a command, 5,000 changed files", {"exec", "-c", "changed", "--", "true"}, 50);
  both("their diff", {"diff", "changed"}, 11);

  on_both([](const Install& install, int scale) {
    for (int i = 0; i < 3 * scale; ++i)
      run(install.carrel({"exec", "-c", "jobs", "--detach", "--", "sleep", "600"}));
  });
  both("a command beside 30 jobs", {"exec", "-c", "jobs", "--", "true"}, 200);

  on_both([](const Install& install, int scale) {
    std::vector<std::string> hosts;
    std::vector<std::string> rules;
    for (int i = 0; i < 25 * scale; ++i) {
      hosts.push_back(concat("'h", i, ".test'"));
      rules.push_back(concat("{ host = ", hosts.back(), ", methods = ['GET'], paths = ['/a/*'] }"));
    }
    install.store_environment("rules", concat("[network]\nallow = [", join(hosts, ", "),
                                              "]\nrules = [", join(rules, ", "), "]"));
  });
  both("a fresh sandbox with 250 rules", {"exec", "-e", "rules", "--", "true"}, 100);

  on_both([](const Install& install, int scale) {
    for (int i = 0; i < 100 * scale; ++i)
      run(install.carrel({"token", "create", "--tenant", concat("tenant-", i)}));
  });
  both("listing 1,000 tenants' tokens", {"token", "ls", "--json"}, 100);
  report_growth("after all that", large, small);
}

void neighbours(const std::string& program) {
  const Install install(program, {});
  if (output_of(install.carrel({"doctor"})).contains("limited  limits.memory")) {
    std::puts("noisy neighbours: not measured, since this user has no cgroup for limits");
    return;
  }
  install.store_environment("held", "limits = { memory = '64MiB', processes = 64, cpus = 0.5 }");
  const Program quiet = in_live(install, "quiet", "echo 42 >file; cat file");
  const auto timed = [&] {
    const auto check = [&] {
      if (output_of(quiet) != "42\n") throw std::runtime_error("a command's output was wrong");
    };
    // Spread over several periods of the CPU limit.
    return compare(check, [] {}, 300, 2ms);
  };
  for (const Noise& noise : kNoises) {
    const Timings usual = timed();
    const pid_t noisy = start(install.carrel(
        {"exec", "-c", "noisy", "-e", "held", "--timeout", "2m", "--", "sh", "-c", noise.script}));
    std::this_thread::sleep_for(500ms);
    const Timings beside = timed();
    if (::waitpid(noisy, nullptr, WNOHANG) != 0) throw std::runtime_error("the noise ended early");
    ::kill(noisy, SIGKILL);
    ::waitpid(noisy, nullptr, 0);
    run(install.carrel({"rm", "noisy"}));
    report(noise.work, "alone",
           {beside.ours_ms, usual.ours_ms, beside.our_p99_ms, usual.our_p99_ms}, 3);
  }
}

}  // namespace carrel::bench
