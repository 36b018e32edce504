#include "model/conversation/description.h"

#include <vector>

#include "lib/base/quantity.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/policy/allow_entries.h"
#include "model/policy/presets.h"
#include "model/policy/zones.h"

namespace carrel {
namespace {

// Long lists are cut short, because a description goes to the model in every turn.
std::string name_some(std::span<const std::string> items) { return first_few(items, 20); }

std::string describe_mounts(const std::vector<HostMount>& mounts) {
  if (mounts.empty()) return "Nothing of the host is mounted for writing. ";
  std::array<std::vector<std::string>, 4> paths;
  for (const Zone& zone : zones_of(mounts)) {
    const size_t list = zone.is_overlay                   ? 3
                        : zone.access == Access::writable ? 0
                        : zone.access == Access::hidden   ? 2
                                                          : 1;
    if (!zone.awaits_overlay) paths.at(list).push_back(quote(zone.path));
  }
  constexpr std::array kHeadings{
      "The user's real files, where changes last beyond the sandbox: ",
      "The user's files, read-only: ", "Hidden: ",
      "A private copy of the user's files, whose changes workspace_changes shows, and which reach "
      "the user only if the user applies them: "};
  std::string text;
  for (size_t i = 0; i < paths.size(); ++i) {
    if (!paths.at(i).empty()) text += concat(kHeadings.at(i), name_some(paths.at(i)), ". ");
  }
  if (has_mount(mounts, MountMode::toolchain))
    text +=
        "The user's own toolchains and caches are there too, and what you write to them stays in "
        "the sandbox. ";
  return text;
}

std::string describe_bundles(const std::optional<ResolvedBundles>& bundles) {
  std::vector<std::string> folders;
  for (const BundleState& each : bundles ? bundles->all() : std::span<const BundleState>()) {
    if (each.content) folders.push_back(each.folder());
  }
  if (folders.empty()) return "";
  return concat("Bundles of tools, read-only and with their bin/ on PATH: ", name_some(folders),
                ". ");
}

std::string describe_network(const Network& network) {
  if (network.keeping == Network::Enforcement::open)
    return "The network is the machine's own, and Carrel does not restrict it. ";
  if (network.allow.empty())
    return "There is no network except loopback, so nothing can be downloaded. ";
  std::vector<std::string> hosts = allow_entries(network);
  std::string text =
      concat("The network is TCP to these hosts alone, on ports 80 and 443 unless one is given: ",
             name_some(hosts), ". ");
  if (!network.presets.empty())
    text +=
        "A name with @ lets you download from that registry or site, but not publish; with @git: "
        "you can push too. ";
  if (std::ranges::any_of(hosts, names_requests))
    text += "A host that has methods and paths takes only such requests. ";
  // Gemini CLI's web_fetch does, and Carrel sees no attempt.
  const auto looks_private = [](const HostRule& rule) {
    return rule.host.ends_with(".internal") || rule.host.ends_with(".local");
  };
  if (std::ranges::any_of(network.allow, looks_private))
    text +=
        "A fetch tool may refuse a .internal or .local name by its own rule, though it is allowed "
        "here; curl reaches it. ";
  hosts.clear();
  for (const Injection& each : network.inject)
    hosts.push_back(concat(each.header, " for ", each.host.text()));
  if (!hosts.empty())
    text += concat("These headers are added outside the sandbox, so you need no credential: ",
                   name_some(hosts), ". ");
  return text;
}

std::string describe_installing(const SandboxFacts& facts) {
  const std::string who = concat("Commands run as ", quote(facts.user));
  if (facts.user == "root") return who + ", of the sandbox only. ";
  return concat(
      who,
      facts.environment.has_sudo
          ? ", and sudo needs no password, as in `sudo apt-get update && sudo apt-get install`. "
          : ", without sudo, so no system package can be installed. ",
      "Global installs of npm, pip and cargo need no sudo. Every install needs its "
      "registry to be allowed. ");
}

std::string describe_services(const Environment& environment) {
  std::string text;
  if (!environment.setup.commands.empty()) {
    std::vector<std::string> commands;
    std::ranges::transform(environment.setup.commands, std::back_inserter(commands), quote);
    text = concat("A new sandbox starts with the result of: ", name_some(commands), ". ");
  }
  std::vector<std::string> items;
  items.reserve(environment.services.size());
  for (const Service& each : environment.services)
    items.push_back(concat(each.name, " (", quote(each.command), ", log in ", each.log(), ")"));
  if (!items.empty())
    text += concat("These services start with the sandbox, and you are told if one fails: ",
                   name_some(items), ". ");
  items.clear();
  for (const uint16_t port : environment.ports) items.push_back(concat(port));
  if (!items.empty()) text += concat("The project's ports are ", name_some(items), ". ");
  return text;
}

}  // namespace

std::string list_limits(const Limits& limits) {
  std::vector<std::string> parts;
  if (limits.memory_bytes) parts.push_back(concat(format_size(*limits.memory_bytes), " of memory"));
  if (limits.processes) parts.push_back(concat(*limits.processes, " processes and threads"));
  if (limits.cpu_millis) parts.push_back(concat(format_cpus(*limits.cpu_millis), " CPUs"));
  if (limits.disk_bytes) parts.push_back(concat(format_size(*limits.disk_bytes), " of disk"));
  return parts.empty() ? "none" : join(parts, ", ");
}

std::string describe_lifetime(const SandboxFacts& facts) {
  const std::vector<HostMount>& mounts = facts.environment.boundary.mounts;
  const std::string_view of_mounts =
      mounts.empty()                          ? ""
      : !has_mount(mounts, MountMode::review) ? " None of that applies to what is mounted."
      : facts.conversation
          ? " No timer deletes the files while a private copy has changes that the user has not "
            "applied."
          : " The changes in a private copy are discarded too, and cannot be applied.";
  if (!facts.conversation) {
    return concat("The sandbox starts empty, and its files are discarded with the ",
                  facts.for_turn ? "turn" : "connection",
                  ": do not count on them in a later session.", of_mounts);
  }
  if (const auto& booking = facts.booking; booking && booking->state == Booking::State::running) {
    return concat("The sandbox runs until ", format_time(booking->end_ms),
                  ", unless its owner changes that time. Then ",
                  booking->at_end == Booking::AtEnd::remove ? "it is deleted with all its files"
                                                            : "it is paused, and keeps its files",
                  ". A restart of Carrel ends background processes and ",
                  facts.environment.is_rented() ? "may empty" : "empties",
                  " /tmp, and you are told of that.", of_mounts);
  }
  const Lifetime& lifetime = facts.environment.lifetime;
  return concat("Files persist across turns. After ",
                format_duration(std::min(lifetime.sleep_after, lifetime.reset_after)),
                " without a command or a file call, or a restart of Carrel, background processes "
                "end and /tmp ",
                facts.environment.is_rented() ? "may be" : "is", " emptied",
                lifetime.resets() ? concat("; after ", format_duration(lifetime.reset_after),
                                           " all files are deleted. You are told of either.")
                                  : ", and you are told of that.",
                of_mounts);
}

std::string describe_boundary(const SandboxFacts& facts) {
  if (facts.environment.is_rented()) {
    return concat(
        "The sandbox is a machine of its own, with that machine's programs, and none of the user's "
        "files or variables. ",
        describe_bundles(facts.bundles), describe_network(facts.environment.boundary.network),
        "Carrel cannot see what the machine's network denies, so that is not reported, and nobody "
        "can be asked to widen it. Commands run as 'user', without sudo.");
  }
  return concat(
      "The image is ", quote(facts.environment.image),
      facts.environment.remote() ? ": the programs of another machine's /usr, and"
      : facts.image->on_host     ? ": the programs of the host's /usr, but"
                                 : ": its own programs, and",
      facts.environment.boundary.mounts.empty() ? " none of the user's files or variables. "
                                                : " of the user's files only what is mounted. ",
      facts.image->has_bash ? "" : "It has no bash, so commands run with sh. ",
      describe_mounts(facts.environment.boundary.mounts), describe_bundles(facts.bundles),
      describe_network(facts.environment.boundary.network),
      facts.for_turn ? "What the boundary denies is recorded"
                     : "What the boundary denies is reported with the result",
      ", and request_access asks a person to widen it. ", describe_installing(facts),
      describe_services(facts.environment), "Limits: ", list_limits(facts.environment.limits), ".");
}

}  // namespace carrel
