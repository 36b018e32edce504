#include "core/providers.h"
#include <algorithm>
#include "base/text.h"
#include "core/environment.h"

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
    {&Abilities::network_rules, "network rules, with recorded denials", "remove [network]"},
    {&Abilities::limits, "limits on memory, processes and CPU", "remove them"},
    {&Abilities::disk_limit, "limits.disk", "remove it"},
    {&Abilities::mounts, "mounts of this machine's folders", "move files with `carrel cp`"},
    {&Abilities::images, "images other than `host`", "install the programs on that machine"},
    {&Abilities::copies, "snapshots, forks and commits", "move files with `carrel cp`"},
});

constexpr std::array kAbilities{
    Abilities{kLocalProvider, true, true, true, true, true, true, true, true, true},
    Abilities{.kind = kSshProvider,
              .tools = true,
              .model_requests = true,
              .harness_files = true,
              .network_rules = true,
              .limits = true},
};

}  // namespace

std::span<const Abilities> all_abilities() { return kAbilities; }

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

std::string abilities_table() {
  std::string head = "| Has |";
  std::string rule = "|---|";
  for (const Abilities& each : kAbilities) {
    head += concat(" `", each.kind, "` |");
    rule += "---|";
  }
  std::string table = concat(head, "\n", rule, "\n");
  for (const AbilityRow& row : kAbilityRows) {
    table += concat("| ", row.name, " |");
    for (const Abilities& each : kAbilities) table += each.*row.ability ? " yes |" : " no |";
    table += "\n";
  }
  return table;
}

std::unexpected<Error> lacks_ability(std::string_view kind, bool Abilities::* ability) {
  const AbilityRow& row = *std::ranges::find(kAbilityRows, ability, &AbilityRow::ability);
  return fail(Code::unenforceable,
              concat("a provider of the kind ", quote(kind), " does not have ", row.name),
              concat(row.instead, R"(, or use provider = "local")"));
}

Result<> check_abilities(const Environment& environment, const Boundary& boundary,
                         bool is_host_image) {
  const Abilities abilities = abilities_of(environment.provider_kind()).value_or(Abilities());
  const Limits& limits = environment.limits;
  const std::initializer_list<std::pair<bool Abilities::*, bool>> needs{
      // Even with nothing allowed, there is a network to keep shut.
      {&Abilities::network_rules, true},
      {&Abilities::mounts, !boundary.mounts.empty()},
      {&Abilities::images, !is_host_image},
      {&Abilities::limits, limits.memory_bytes || limits.processes || limits.cpu_millis},
      {&Abilities::disk_limit, limits.disk_bytes.has_value()}};
  for (const auto& [ability, is_needed] : needs) {
    if (is_needed && !(abilities.*ability))
      return lacks_ability(environment.provider_kind(), ability);
  }
  return {};
}

std::unexpected<Error> files_elsewhere(std::string_view place) {
  return fail(
      Code::environment_mismatch,
      concat("the conversation's files are on ", place,
             ", and its environment's provider is elsewhere now"),
      "nothing was run; name the earlier provider again, or give the files up with `carrel reset`");
}

}  // namespace carrel
