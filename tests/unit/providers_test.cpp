#include "core/environment.h"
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
  for (const char* kind : {"local", "command", "e2b", "daytona"})
    EXPECT_THAT(provider_outcome(concat("kind = '", kind, "'")),
                HasSubstr("unknown_provider: /e.toml:3"))
        << kind;
}

TEST(Providers, OneThatIsNotInTheTableMayDoNothing) {
  const Environment environment{.provider = "p", .providers = {{"p", "new"}}};
  EXPECT_THAT(outcome(check_abilities(environment, {}, true)), HasSubstr("unenforceable: "));
  EXPECT_TRUE(ability_names(Abilities(), true).empty());
}

TEST(Providers, HaveTheirTableInTheManual) {
  EXPECT_THAT(must(read_file(CARREL_HARNESSES "/../docs/providers.md")),
              HasSubstr(abilities_table()));
}

}  // namespace

}  // namespace carrel
