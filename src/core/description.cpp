#include "core/description.h"

#include <vector>

#include "base/text.h"
#include "core/quantity.h"

namespace carrel {
namespace {

std::string describe_limits(const Limits& limits) {
  std::vector<std::string> parts;
  if (limits.memory_bytes) parts.push_back(concat(format_size(*limits.memory_bytes), " of memory"));
  if (limits.processes) parts.push_back(concat(*limits.processes, " processes and threads"));
  if (limits.cpu_millis) parts.push_back(concat(format_cpus(*limits.cpu_millis), " CPUs"));
  return parts.empty() ? "" : concat(" Limits: ", join(parts, ", "), ".");
}

}  // namespace

std::string describe_lifetime(const SandboxFacts& facts) {
  if (!facts.conversation) {
    return "The sandbox starts empty, and its files are discarded with the connection: do not "
           "count on them in a later session.";
  }
  return "Files persist across turns, except in /tmp, /run and /dev/shm. Background processes keep "
         "running between calls, but not across a restart of Carrel.";
}

std::string describe_boundary(const SandboxFacts& facts) {
  return concat("The image is ", quote(facts.environment.image),
                ": the programs of the host's /usr, but none of the user's files or variables. "
                "Nothing of the host is mounted for writing. There is no network except loopback, "
                "so nothing can be downloaded. Commands run as 'user', without sudo.",
                describe_limits(facts.environment.limits));
}

}  // namespace carrel
