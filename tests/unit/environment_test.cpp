#include "model/config/daemon_settings.h"
#include "model/environment/bundle.h"
#include "model/environment/command.h"
#include "support.h"

namespace carrel {
namespace {

Result<Environment> parse(std::string text, std::string path = "/work/env.toml") {
  return parse_environment({std::move(path), std::move(text)});
}

TEST(EnvironmentFile, ReadsEveryKeyHoweverTheFileWasSaved) {
  const std::vector<std::string> lines{R"(name = "support")",
                                       R"(image = "host")",
                                       R"(provider = "local")",
                                       R"(env = { TZ = "UTC" })",
                                       "[limits]",
                                       R"(memory = "2 gb")",
                                       "processes = 1024",
                                       "cpus = 1.5",
                                       "[tools]",
                                       "shell = false"};
  for (const std::string& text :
       {join(lines, "\n") + "\n", join(lines, "\r\n"), join(lines, "\n\n \t\n"),
        "\xEF\xBB\xBF" + join(lines, "  # why\r\n")}) {
    const Environment read = must(parse(text));
    EXPECT_EQ(read.name, "support");
    EXPECT_EQ(read.variables, (Variables{{"TZ", "UTC"}}));
    EXPECT_EQ(read.limits, (Limits{2ULL << 30U, 1024, 1500}));
    EXPECT_FALSE(read.shell_tools);
  }
}

TEST(EnvironmentFile, DeletesNoFilesUnlessItSaysWhen) {
  for (const char* text : {"", "lifetime.sleep_after = '30d'", "lifetime.reset_after = 'never'",
                           "lifetime.reset_after = ' Never'"})
    EXPECT_FALSE(must(parse(text)).lifetime.resets()) << text;
  EXPECT_TRUE(must(parse("lifetime.reset_after = '3650d'")).lifetime.resets());
}

TEST(EnvironmentFile, MayBeEmpty) {
  for (const char* text : {"", "\xEF\xBB\xBF", "\r\n", "# nothing"}) {
    EXPECT_EQ(must(parse(text)).limits, Limits{}) << printable(text);
  }
}

TEST(EnvironmentFile, CountsOnlyTheDotsOfKeys) {
  const std::string dots(5000, '.');
  const std::string prose =
      concat("# it's ", dots, "\nenv.A = \"\\\"", dots, "\"\nenv.B = '''", dots, "''''\n");
  EXPECT_EQ(outcome(parse(prose)), "ok");
  EXPECT_THAT(outcome(parse(prose + join(std::vector<std::string>(5000, "a"), ".") + " = 1")),
              HasSubstr(":4: the keys have over"));
}

TEST(EnvironmentFile, IsRefusedWithItsLineWhereTheParserWouldAssert) {
  for (const char* line : {"[", "[.limits]", "[[[mounts]]", "[=]", "[[\x13mounts]]"}) {
    const auto parsed = parse(concat("name = 'a'\n\n", line, "\nimage = 'host'\n"));
    ASSERT_FALSE(parsed) << line;
    EXPECT_THAT(parsed.error().message, testing::StartsWith("/work/env.toml:3: ")) << line;
    EXPECT_FALSE(parse_manifest(line)) << line;
  }
}

TEST(EnvironmentFile, KeepsALetterThatFollowsAJoinedLine) {
  EXPECT_EQ(must(parse("env.A = \"\"\"caf\\\n  \u00E9\"\"\"")).variables,
            (Variables{{"A", "caf\u00E9"}}));
}

TEST(EnvironmentFile, IsNamedAfterItsPathSoThatTwoNeverCollide) {
  const std::string name = must(parse("", "/a/dev.toml")).name;
  EXPECT_THAT(name, testing::MatchesRegex("dev-[0-9a-f]{12}"));
  EXPECT_NE(name, must(parse("", "/b/dev.toml")).name);
  EXPECT_TRUE(is_environment_name(must(parse("", "/a/my file €.toml")).name));
}

TEST(EnvironmentFile, NamesTheLineTheCauseAndTheFix) {
  const std::vector<std::pair<std::string, std::string>> rows{
      {"\n[limits]\nmemroy = 1",
       "env.toml:3: unknown key 'limits.memroy' | did you mean 'limits.memory'?"},
      {"[limits]\nmem = 1", "did you mean 'limits.memory'?"},
      {"[limit]", "did you mean 'limits'?"},
      {"zzz = 1\naaa = 1", ":1: unknown key 'zzz'"},
      {"memory = '1G'", "It belongs under [limits]"},
      {"[limits]\nname = 'x'", "belongs at the top of the file"},
      {"provider = 'docker'",
       "unknown_provider: /work/env.toml:1: provider: there is no provider 'docker'"},
      {"image = 'Ubuntu'", "lower-case"},
      {"limits.disk = '1M'", "at least 8 MiB"},
      {"name = 'default'", "built-in"},
      {"name = 'a/b'", "is not an environment name"},
      {"name = 3", "expected text"},
      {"limits = 3", "expected a table"},
      {"limits.memory = 'lots'",
       "invalid_environment: /work/env.toml:1: limits.memory: 'lots' is not a size"},
      {"limits.memory = 512", "512 B is too little"},
      {"limits.memory = -1", "is not a size"},
      {"limits.processes = 0", "whole number"},
      {"limits.processes = 1.5", "whole number"},
      {"limits.processes = true", "whole number"},
      {"limits.cpus = nan", "from 0.01"},
      {"limits.cpus = '1,5'", "from 0.01"},
      {"lifetime.reset_after = '7'", "has no unit"},
      {"lifetime.sleep_after = 'never'", "is not a duration"},
      {"lifetime.reset_after = '7M'", "minutes or months"},
      {"tools.shell = 'no'", "true or false"},
      {"env.PORT = 80", "expected text"},
      {"env.'A=B' = 'x'", "is not a variable name"},
      {R"(env.A = "\u0000")", "NUL"},
      {"env.A = '${secret:key}'", "a secret cannot"},
      {"name = 'a'\nname = 'b'", "env.toml:2:"},
      {"name = “curly”", "straight quotes"},
      {"# caf\xE9", "UTF-8"},
      {"\xFF\xFE#", "UTF-16"},
      {join(std::vector<std::string>(100'000, "a"), ".") + " = 1", "too_large"},
      {std::string(kLargestEnvironmentFile + 1, '#'), "limit of 1 MiB"},
  };
  for (const auto& [text, want] : rows)
    EXPECT_THAT(outcome(parse(text)), HasSubstr(want)) << quote(text);
}

TEST(CommandVariables, TheCallerOverridesTheFileWhichOverridesTheDefaults) {
  Environment environment;
  environment.variables = {{"LANG", "C"}, {"A", "file"}};
  const Command command{.variables = {"A=first", "A=x=y"}, .user = User::root};
  EXPECT_THAT(command_variables(command, environment, Image()),
              testing::IsSupersetOf({"A=x=y", "LANG=C", "HOME=/root"}));
}

TEST(CommandVariables, BundlesWithProgramsLeadThePathAndOursEndIt) {
  Environment environment;
  environment.variables = {{"PATH", "/mine"}};
  const std::vector<BundleState> bundles{
      {.key = "data", .content = std::make_shared<Bundle>()},
      {.key = "lint", .content = std::make_shared<Bundle>(Bundle{.has_programs = true})},
      {.key = "missing"}};
  EXPECT_THAT(command_variables({}, environment, Image(), {}, bundles),
              testing::Contains("PATH=/opt/tools/lint/bin:/mine:/run/carrel/bin"));
  EXPECT_THAT(command_variables({.variables = {"PATH=/own"}}, environment, Image(), {}, bundles),
              testing::Contains("PATH=/own"));
}

TEST(ExitCode, ASignalOrATimeoutIsNeverSuccess) {
  EXPECT_EQ(exit_code({.code = 3}), 3);
  EXPECT_EQ(exit_code({.signal = 15}), 143);
  EXPECT_EQ(exit_code({.code = 0, .timed_out = true}), 124);
}

TEST(DaemonSettings, RefuseWhatIsNoNumber) {
  const auto with_pool = [](std::string value) {
    return read_daemon_settings([&](std::string_view name) {
      return name == kPoolVariable ? std::optional(value) : std::nullopt;
    });
  };
  EXPECT_EQ(must(with_pool("0")).pool_size, 0U);
  for (const char* value : {"-1", "many", "257"})
    EXPECT_THAT(outcome(with_pool(value)), HasSubstr("CARREL_POOL"));
}

}  // namespace
}  // namespace carrel
