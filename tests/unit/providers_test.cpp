#include "model/environment/environment.h"
#include "support.h"

namespace carrel {
namespace {

std::string provider_outcome(std::string_view table) {
  return outcome(parse_environment({"/e.toml", concat("provider = 'p'\n[providers.p]\n", table)}));
}

TEST(Providers, TakeOnlyWhatSshCanSafelyBeGiven) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"host = 'me@there'\noptions = ['-p', '22', '-4', '-oCompression=yes', '-o', "
       "'BatchMode=yes']",
       "ok"},
      {"", "host"},
      {"host = '-oProxyCommand=x'", "not a destination"},
      {"host = 'there touch x'", "not a destination"},
      {"host = 'there'\noptions = ['elsewhere']", "not a flag"},
      {"host = 'there'\noptions = ['-p']", "lacks its value"},
      {"host = 'there'\noptions = ['-A']", "not a flag"},
      {"host = 'there'\noptions = ['-o', 'stricthostkeychecking no']",
       "always runs ssh with StrictHostKeyChecking=yes"},
      {"host = 'there'\noptions = ['-oForwardAgent=yes']", "always runs ssh with ForwardAgent=no"},
      {"host = 'there'\nport = 22", "unknown key 'providers.p.port'"}};
  for (const auto& [table, wanted] : cases)
    EXPECT_THAT(provider_outcome("kind = 'ssh'\n" + table), HasSubstr(wanted)) << table;
  for (const char* kind : {"local", "docker", "E2B"})
    EXPECT_THAT(provider_outcome(concat("kind = '", kind, "'")),
                HasSubstr("unknown_provider: /e.toml:3"))
        << kind;
}

TEST(Providers, TakeOnlyTheKeysOfTheirKind) {
  const std::string commands = "kind = 'command'\ncreate = 'true'\nconnect = ['sh']\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {commands + "destroy = 'true'", "ok"},
      {commands, "destroy"},
      {commands + "destroy = ' '", "holds no command"},
      {commands + "destroy = []", "holds no command"},
      {commands + "destroy = ['rm', '$CARREL_MACHINE']", "no variable is expanded"},
      {commands + "destroy = 'true'\nhost = 'there'", "'host' is not for the kind 'command'"},
      {"kind = 'e2b'\nkey = '${secret:k}'\ntemplate = 'big'", "ok"},
      {"kind = 'e2b'", "key"},
      {"kind = 'e2b'\nkey = ''", "it is empty"},
      {"kind = 'e2b'\nkey = '$E2B_API_KEY'", "no variable is expanded"},
      {"kind = 'e2b'\nkey = 'k'\nurl = 'api.e2b.app'", "not an http or https URL"},
      {"kind = 'e2b'\nkey = 'k'\nsnapshot = 's'", "'snapshot' is not for the kind"},
      {"key = 'k'\nsnapshot = 's'\nkind = 'daytona'", "ok"},
      {"key = 'k'", "kind"}};
  for (const auto& [table, wanted] : cases)
    EXPECT_THAT(provider_outcome(table), HasSubstr(wanted)) << table;
}

TEST(Providers, RefuseANetworkThatTheyCannotKeep) {
  const std::string ssh = "kind = 'ssh', host = 'h'";
  const std::string command = "kind = 'command', create = 'a', connect = 'b', destroy = 'c'";
  const std::string e2b = "kind = 'e2b', key = 'k'";
  const std::vector<std::array<std::string, 3>> cases{
      {ssh, "allow = ['a.test']", "by rules"},
      {ssh, "enforce = false", "by rules"},
      {command, "", "unenforceable"},
      {command, "enforce = false", "open"},
      {e2b, "", "shut"},
      {e2b, "allow = ['a.test']", "unenforceable"},
      {e2b, "allow = ['a.test'], enforce = false", "open"},
      {e2b, "hosts = {'a.test' = '127.0.0.1'}, enforce = false", "unenforceable"}};
  for (const auto& [provider, network, wanted] : cases) {
    const Environment environment =
        must(parse_environment({"/e.toml", concat("provider = 'p'\nproviders.p = {", provider,
                                                  "}\nnetwork = {", network, "}")}));
    const Result<> checked = check_abilities(environment, environment.boundary, true);
    constexpr std::array kNames{"by rules", "shut", "open"};
    EXPECT_EQ(checked ? kNames.at(std::to_underlying(environment.boundary.network.keeping))
                      : code_name(checked.error().code),
              wanted)
        << provider << network;
  }
}

TEST(Providers, OneThatIsNotInTheTableMayDoNothing) {
  const Environment environment{.provider = "p", .providers = {{"p", "new"}}};
  EXPECT_THAT(outcome(check_abilities(environment, {}, true)), HasSubstr("unenforceable: "));
  EXPECT_TRUE(ability_names(Abilities(), true).empty());
}

std::string abilities_table() {
  std::string head = "| Has |";
  std::string rule = "|---|";
  for (const Abilities& each : all_abilities()) {
    head += concat(" `", each.kind, "` |");
    rule += "---|";
  }
  std::string table = concat(head, "\n", rule, "\n");
  for (const std::string_view name : ability_names(Abilities(), false)) {
    table += concat("| ", name, " |");
    for (const Abilities& each : all_abilities())
      table += std::ranges::count(ability_names(each, true), name) > 0 ? " yes |" : " no |";
    table += "\n";
  }
  return table;
}

TEST(Providers, HaveTheirTableInTheManual) {
  EXPECT_THAT(must(read_file(CARREL_HARNESSES "/../docs/providers.md")),
              HasSubstr(abilities_table()));
}

}  // namespace

}  // namespace carrel
