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
  if (limits.disk_bytes) parts.push_back(concat(format_size(*limits.disk_bytes), " of disk"));
  return parts.empty() ? "" : concat(" Limits: ", join(parts, ", "), ".");
}

}  // namespace

std::string describe_lifetime(const SandboxFacts& facts) {
  if (!facts.conversation) {
    return "The sandbox starts empty, and its files are discarded with the connection: do not "
           "count on them in a later session.";
  }
  const Lifetime& lifetime = facts.environment.lifetime;
  return concat("Files persist across turns. After ",
                format_duration(std::min(lifetime.sleep_after, lifetime.reset_after)),
                " without a command or a file call, or a restart of Carrel, background processes "
                "end and /tmp is "
                "emptied; after ",
                format_duration(lifetime.reset_after),
                " all files are deleted. You are told of either.");
}

std::string describe_boundary(const SandboxFacts& facts) {
  return concat(
      "The image is ", quote(facts.environment.image),
      facts.image->on_host ? ": the programs of the host's /usr, but" : ": its own programs, and",
      " none of the user's files or variables. ",
      facts.image->has_bash ? "" : "It has no bash, so commands run with sh. ",
      "Nothing of the host is mounted for writing. There is no network except loopback, "
      "so nothing can be downloaded. Commands run as 'user', without sudo.",
      describe_limits(facts.environment.limits));
}

}  // namespace carrel
