#include "lib/base/files.h"
#include "lib/base/text.h"
#include "rows.h"

namespace carrel::bench {
namespace {

using namespace std::chrono_literals;

// Returns its line for an environment file.
std::string push_bundle(const Install& install, const std::string& name, int tools) {
  const std::string folder = concat(install.home(), "/source-", name);
  std::string manifest = concat("name = '", name, "'\n");
  for (int i = 0; i < tools; ++i) {
    manifest += concat("[[tools]]\nname = 'check", i, R"('
description = "Lists the lines of a text file that are too long or end in a space."
command = ["bin/check"]
[tools.input_schema]
required = ["path"]
properties.path = { type = "string", description = "A file in the sandbox." }
properties.width = { type = "integer", minimum = 1, description = "The longest line allowed." }
)");
  }
  must(make_directories(folder + "/bin", 0755));
  must(replace_file(folder + "/bin/check", "#!/bin/sh\n", 0755));
  must(replace_file(folder + "/bundle.toml", manifest, 0644));
  run(install.carrel({"bundle", "push", folder}));
  return concat("bundles.", name, " = '", name, "'\n");
}

// `folder` holds Node, its modules and echo_client.mjs.
void gateway_to(const std::string& program, const std::string& folder, bool outside) {
  constexpr int kRounds = 2000;
  const Install install(program, {});
  const std::string node = folder + "/node";
  const std::string script =
      folder + "/node_modules/@modelcontextprotocol/server-everything/dist/index.js";
  install.store_environment(
      "echo", concat("[tools.mcp.everything]\ncommand = [", json_string(node), ", ",
                     json_string(script), "]\nrun_in = '", outside ? "host" : "sandbox", "'\n"));
  Program ours = install.carrel({"mcp", "-c", "c", "-e", "echo"});
  if (!outside) ours.argv.push_back(concat("--mount=", folder, ":", folder));
  // It greets on standard error.
  const std::string direct =
      concat("exec ", shell_word(node), " ", shell_word(script), " 2>/dev/null");

  std::string through = "exec";
  for (const std::string& word : ours.argv) through += " " + shell_word(word);
  const Timings calls = timings_printed_by(
      {{node, folder + "/echo_client.mjs", concat(kRounds), through, direct}, ours.variables});
  report(outside ? "echo from a server on the host" : "echo from a server in the sandbox", "direct",
         calls, outside ? 1.5 : 1.8);

  McpSession relayed(ours);
  McpSession peer(on_host({"/bin/sh", "-c", direct}));
  const auto echoing = [](McpSession& session, std::string_view name) {
    return
        [&session, call = concat(R"({"name":")", name, R"(","arguments":{"message":"hello"}})")] {
          session.request("tools/call", call, "Echo: hello");
        };
  };
  const auto both = [&] {
    return compare(echoing(relayed, "everything_echo"), echoing(peer, "echo"), kRounds, 0ms);
  };
  // The new peer must be as warm as the server that the gateway has kept.
  both();
  report("  with a minimal client", "direct", both(), 0);
}

void bundles_with(const std::string& program, const char* work, std::vector<std::string> settings,
                  double target) {
  const Install install(program, std::move(settings));
  std::string five;
  for (const char* name : {"a", "b", "c", "d", "e"}) five += push_bundle(install, name, 5);
  install.store_environment("five", five);
  install.store_environment("none", "");
  // A bundle that is not mounted fails no command, and would cost nothing.
  run(install.carrel({"exec", "-e", "five", "--", "sh", "-ec",
                      "for name in a b c d e; do /opt/tools/$name/bin/check; done"}));
  report(work, "with none",
         compare(running(install.carrel({"exec", "-e", "five", "--", "true"})),
                 running(install.carrel({"exec", "-e", "none", "--", "true"})), 200, 20ms),
         target);
}

}  // namespace

void gateway(const std::string& program) {
  for (const bool outside : {true, false})
    gateway_to(program, parent_of(program) + "/mcp", outside);
}

void bundles(const std::string& program) {
  bundles_with(program, "fresh sandbox with five bundles", {}, 1.2);
  bundles_with(program, "  with no pool", {"CARREL_POOL=0"}, 0);
}

void listing(const std::string& program) {
  const Install install(program, {});
  install.store_environment("many", push_bundle(install, "many", 1000));
  install.store_environment("few", push_bundle(install, "few", 100));
  McpSession many(install.carrel({"mcp", "-c", "many", "-e", "many"}));
  McpSession few(install.carrel({"mcp", "-c", "few", "-e", "few"}));
  report("listing 1,000 tools", "listing 100",
         compare([&] { many.request("tools/list", "{}", "many_check999"); },
                 [&] { few.request("tools/list", "{}", "few_check99"); }, 200, 0ms),
         12);
}

}  // namespace carrel::bench
