#include "model/environment/providers.h"
#include <algorithm>
#include "lib/base/text.h"
#include "model/environment/environment.h"

namespace carrel {
namespace {

struct AbilityRow {
  bool Abilities::* ability;
  std::string_view name;
  std::string_view instead;
};

constexpr auto kAbilityRows = std::to_array<AbilityRow>({
    {&Abilities::tools, "bundles and tools", "remove them"},
    {&Abilities::model_requests, "the model gateway", "remove [model]"},
    {&Abilities::harness_files, "installed harnesses", "use a `command` harness"},
    {&Abilities::shut_network, "a network that can be shut",
     "to accept an open one, put enforce = false in [network]"},
    {&Abilities::network_rules, "network rules, with recorded denials",
     "remove them; for an open network, put enforce = false in [network]"},
    {&Abilities::limits, "limits on memory, processes and CPU", "remove them"},
    {&Abilities::disk_limit, "limits.disk", "remove it"},
    {&Abilities::mounts, "mounts of this machine's folders", "move files with `carrel cp`"},
    {&Abilities::images, "images other than `host`",
     "install the programs on that machine, or in its template"},
    {&Abilities::copies, "snapshots, forks and commits", "move files with `carrel cp`"},
});

constexpr std::array kAbilities{
    Abilities{kLocalProvider, true, true, true, true, true, true, true, true, true, true},
    Abilities{.kind = kSshProvider,
              .tools = true,
              .model_requests = true,
              .harness_files = true,
              .shut_network = true,
              .network_rules = true,
              .limits = true},
    Abilities{
        .kind = kCommandProvider, .tools = true, .model_requests = true, .harness_files = true},
    Abilities{.kind = kE2bProvider,
              .tools = true,
              .model_requests = true,
              .harness_files = true,
              .shut_network = true},
    Abilities{.kind = kDaytonaProvider,
              .tools = true,
              .model_requests = true,
              .harness_files = true,
              .shut_network = true},
};

std::unexpected<Error> lacks_ability(std::string_view kind, bool Abilities::* ability) {
  const AbilityRow& row = *std::ranges::find(kAbilityRows, ability, &AbilityRow::ability);
  return fail(Code::unenforceable,
              concat("a provider of the kind ", quote(kind), " does not have ", row.name),
              concat(row.instead, R"(, or use provider = "local")"));
}

}  // namespace

bool ProviderSettings::rents() const {
  return kind == kCommandProvider || kind == kE2bProvider || kind == kDaytonaProvider;
}

std::string ProviderSettings::place() const {
  return kind == kSshProvider       ? host
         : kind == kCommandProvider ? concat("the machines of the commands in ", printable(folder))
                                    : url;
}

bool is_remote_disk(std::string_view disk) { return disk.contains(':'); }

bool is_rented_disk(std::string_view disk) {
  return disk.starts_with(concat(kCloudDiskPrefix, ":"));
}

std::optional<Abilities> abilities_of(std::string_view kind) {
  const auto* found = std::ranges::find(kAbilities, kind, &Abilities::kind);
  return found != kAbilities.end() ? std::optional(*found) : std::nullopt;
}

std::vector<std::string_view> ability_names(const Abilities& abilities, bool has) {
  std::vector<std::string_view> names;
  for (const AbilityRow& row : kAbilityRows) {
    if (abilities.*row.ability == has) names.push_back(row.name);
  }
  return names;
}

std::span<const Abilities> all_abilities() { return kAbilities; }

Result<> check_abilities(const Environment& environment, const Boundary& boundary,
                         bool is_host_image) {
  const Abilities abilities = abilities_of(environment.provider_kind()).value_or(Abilities());
  const Limits& limits = environment.limits;
  const Network& network = boundary.network;
  const bool is_open = network.keeping == Network::Enforcement::open;
  // An open network satisfies any `allow` list, but it cannot inject headers, keep rules, map hosts
  // or be narrowed.
  const bool has_rules = (!is_open && !network.allow.empty()) || !network.inject.empty() ||
                         std::ranges::any_of(network.rules, &RequestRule::restricts) ||
                         !network.hosts.empty() || (is_open && network.is_narrowed);
  const std::initializer_list<std::pair<bool Abilities::*, bool>> needs{
      // Even with an empty `allow` list, the provider must be able to keep the network shut.
      {&Abilities::shut_network, !is_open},
      {&Abilities::network_rules, has_rules},
      {&Abilities::mounts, !boundary.mounts.empty()},
      {&Abilities::images, !is_host_image},
      {&Abilities::limits, limits.needs_cgroup()},
      {&Abilities::disk_limit, limits.disk_bytes.has_value()}};
  for (const auto& [ability, is_needed] : needs) {
    if (is_needed && !(abilities.*ability))
      return lacks_ability(environment.provider_kind(), ability);
  }
  if (limits.disk_bytes &&
      (has_mount(boundary.mounts, MountMode::review) || project_among(boundary.mounts) != nullptr))
    return fail(Code::unenforceable,
                "limits.disk cannot hold for the changes in a review mount, or with --project",
                "leave out limits.disk, or use --mount with another mode");
  return {};
}

std::unexpected<Error> denials_unobserved() {
  return fail(Code::unenforceable,
              "its provider cannot observe denials, so their absence would prove nothing",
              R"(leave out --fail-on-denial, or use a provider of the kind "local" or "ssh")");
}

std::unexpected<Error> files_elsewhere(std::string_view place) {
  return fail(
      Code::environment_mismatch,
      concat("the conversation's files are on ", place,
             ", and its environment's provider is elsewhere now"),
      "nothing was run; name the earlier provider again, or give the files up with `carrel reset`");
}

}  // namespace carrel
