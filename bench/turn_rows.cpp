#include <cstdio>
#include <sstream>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "rows.h"

namespace carrel::bench {
namespace {

// Runs a script of this folder with an install of its own, and reads the pairs that it prints.
std::vector<Timings> measured_by(const std::string& program, std::string_view script,
                                 const std::vector<std::string>& arguments) {
  std::vector<std::string> mirrors;
  for (const char* name : {"NPM_CONFIG_REGISTRY", "npm_config_registry", "CARREL_CONDA_FORGE"}) {
    if (const char* value = std::getenv(name)) mirrors.push_back(concat(name, "=", value));
  }
  const Install install(program, std::move(mirrors));
  const std::string folder = parent_of(program) + "/mcp";
  Program client = install.carrel(arguments);
  client.argv.insert(client.argv.begin(), {folder + "/node", concat(folder, "/bench/", script)});
  std::istringstream said(output_of(client));
  std::vector<Timings> pairs;
  for (Timings pair; said >> pair.ours_ms >> pair.peer_ms;) pairs.push_back(pair);
  return pairs;
}

}  // namespace

void turns(const std::string& program) {
  for (const char* harness : {"claude", "codex", "pi"}) {
    // Pi's ratio lies so near its target that fewer runs fall on either side by chance.
    const char* runs = std::string_view(harness) == "pi" ? "31" : "11";
    const std::vector<Timings> pairs = measured_by(program, "turn_client.mjs", {harness, runs});
    report(concat("a turn of ", harness).c_str(), "no Carrel", pairs.at(0), 1.1);
    report("  the second, in a live sandbox", "no Carrel", pairs.at(1), 0);
  }
}

void chunks(const std::string& program) {
  const Timings delays = measured_by(program, "chunk_client.mjs", {"9"}).at(0);
  report("a chunk through the model gateway", "direct", delays, 0);
  std::printf("  the gateway adds %.3f ms\n", delays.ours_ms - delays.peer_ms);
}

}  // namespace carrel::bench
