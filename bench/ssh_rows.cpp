#include <unistd.h>
#include <cstdio>
#include "install.h"
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "rows.h"

namespace carrel::bench {
namespace {

using namespace std::chrono_literals;

class OtherMachine {
 public:
  OtherMachine(const std::string& program, int round_trip_ms) {
    const std::string folder = parent_of(program);
    Pipe input = must(make_pipe());
    Pipe output = must(make_pipe());
    Program keeper = on_host({folder + "/mcp/node", folder + "/mcp/bench/ssh_machine.mjs", folder,
                              concat(round_trip_ms)});
    pid_ = start(keeper, input.read.get(), output.write.get());
    life_ = std::move(input.write);
    output.write.reset();
    std::string said;
    for (char byte = 0; !said.ends_with("\n\n"); said += byte) {
      if (must(read_some(output.read.get(), &byte, 1)) == 0)
        throw std::runtime_error("sshd's keeper ended");
    }
    const std::vector<std::string_view> lines = split(said, '\n');
    setting = concat(lines.at(0), "\n", lines.at(1), "\n");
    options.assign(lines.begin() + 2, lines.end() - 1);
    host = lines.back();
  }
  OtherMachine(const OtherMachine&) = delete;
  OtherMachine& operator=(const OtherMachine&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): a keeper that fails must end the benchmark.
  ~OtherMachine() {
    life_.reset();
    finish(pid_);
  }

  // Over one connection, which the first of them opens.
  Program shared(const char* client, const Install& install,
                 const std::vector<std::string>& arguments) const {
    Program line = on_host({client, "-oControlMaster=auto", "-oControlPersist=20",
                            "-oControlPath=" + install.home() + "/control"});
    line.argv.insert(line.argv.end(), options.begin(), options.end());
    line.argv.insert(line.argv.end(), arguments.begin(), arguments.end());
    return line;
  }

  std::string setting;
  std::vector<std::string> options;
  std::string host;

 private:
  pid_t pid_ = 0;
  Fd life_;
};

void over_ssh(const std::string& program, int round_trip_ms) {
  const OtherMachine machine(program, round_trip_ms);
  const Install install(program, {});
  const std::string file = install.home() + "/other.toml";
  must(replace_file(file, machine.setting, 0600));
  run(install.carrel({"exec", "-e", file, "-c", "c", "--", "true"}));
  const auto ours = running(install.carrel({"exec", "-c", "c", "--", "true"}));
  const auto peer = running(machine.shared("/usr/bin/ssh", install, {machine.host, "true"}));
  if (round_trip_ms == 0)
    return report("command in a live ssh sandbox", "shared ssh", compare(ours, peer, 200, 0ms),
                  0.5);

  McpSession session(install.carrel({"mcp", "-c", "c"}));
  const auto call = [&] {
    session.request("tools/call", R"({"name":"bash","arguments":{"command":"true"}})",
                    R"("exit_code":0)");
  };
  const Timings late = compare(ours, call, 20, 0ms);
  report("  with 50 ms of round trip added", "a round trip", {late.ours_ms, 50}, 2);
  report("  a tool call there", "a round trip", {late.peer_ms, 50}, 2);
  const std::string large = install.home() + "/large";
  must(replace_file(large, std::string(size_t{128} << 20U, 'x'), 0600));
  report(
      "  128 MiB sent there", "scp",
      compare(running(install.carrel({"cp", large, "c:/workspace"})),
              running(machine.shared("/usr/bin/scp", install, {"-O", large, machine.host + ":"})),
              3, 0ms),
      2);
}

}  // namespace

void ssh(const std::string& program) {
  if (::geteuid() != 0) return void(std::puts("the ssh rows need root, for sshd's namespaces"));
  for (const int round_trip_ms : {0, 50}) over_ssh(program, round_trip_ms);
}

}  // namespace carrel::bench
