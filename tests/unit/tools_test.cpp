#include "model/environment/bundle.h"
#include "model/environment/environment.h"
#include "support.h"

namespace carrel {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

using Refusals = std::vector<std::pair<std::string, std::string>>;

Result<ToolSettings> tools_of(std::string text) {
  CARREL_TRY(const Environment environment, parse_environment({"/work/env.toml", std::move(text)}));
  return *environment.tools;
}

std::string numbered(size_t count, std::string_view before, std::string_view after) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += concat(before, i, after);
  return text;
}

TEST(ToolKeys, AreAllRead) {
  const ToolSettings read = must(tools_of(concat(R"(
    bundles.lint = "style:1.2"
    [bundle_store]
    url = "https://store.test/tools"
    token = "${secret:store}"
    timeout = "2s"
    trusted_keys = [" ED25519:)",
                                                 std::string(64, 'A'), R"("]
    [tools]
    grants = ["lint_*", "lookup"]
    optional = ["tasks_*"]
    ask = ["look*"]
    expose = "dispatch"
    [tools.mcp.tasks]
    command = ["node", "tasks.js"]
    run_in = "host"
    cwd = "server"
    env = { KEY = "${secret:tasks}" }
    timeout = "1m"
    [tools.mcp.web]
    url = "https://web.test/mcp"
    headers = { X-Team = "support" }
    [tools.http.lookup]
    url = "https://api.test/lookup"
    headers = { Authorization = "Bearer ${secret:api}" }
    description = "Finds."
    input_schema = { properties = { z = { maximum = 1.5 }, a = true }, required = ["z"] }
    timeout = "3s"
    [tools.client.connect]
    description = "Asks."
    input_schema = '{"required": []}')")));
  EXPECT_EQ(read.bundles.at("lint").text(), "style:1.2");
  EXPECT_EQ(read.store, (BundleStore{"https://store.test/tools/",
                                     "${secret:store}",
                                     {"ed25519:" + std::string(64, 'a')},
                                     2s}));
  EXPECT_THAT(read.grants, ElementsAre("lint_*", "lookup"));
  EXPECT_THAT(read.optional, ElementsAre("tasks_*"));
  EXPECT_THAT(read.ask, ElementsAre("look*"));
  EXPECT_TRUE(read.dispatch);
  EXPECT_EQ(read.servers.at(0), (ToolServer{"tasks",
                                            {"node", "tasks.js"},
                                            true,
                                            "/work/server",
                                            {{"KEY", "${secret:tasks}"}},
                                            {},
                                            1min}));
  EXPECT_EQ(read.servers.at(1).endpoint,
            (WebEndpoint{"https://web.test/mcp", {{"x-team", "support"}}}));
  const std::vector<DeclaredTool> tools{
      {.kind = DeclaredTool::Kind::http,
       .name = "lookup",
       .description = "Finds.",
       .input_schema = R"({"properties":{"z":{"maximum":1.5},"a":true},"required":["z"]})",
       .endpoint = {"https://api.test/lookup", {{"authorization", "Bearer ${secret:api}"}}},
       .timeout = 3s},
      {.kind = DeclaredTool::Kind::client,
       .name = "connect",
       .description = "Asks.",
       .input_schema = R"({"required": []})"}};
  EXPECT_TRUE(std::ranges::is_permutation(read.tools, tools));
}

TEST(ToolKeys, ByDefaultAServerRunsInTheSandboxAndIsGranted) {
  const ToolSettings read = must(tools_of("tools.mcp.a.command = 'server'"));
  EXPECT_TRUE(read.servers.at(0).in_sandbox());
  EXPECT_EQ(read.servers.at(0).directory, "/workspace");
  EXPECT_TRUE(matches_any(read.grants, "a_b"));
  EXPECT_FALSE(read.dispatch);
}

TEST(ToolKeys, NameTheLineTheCauseAndTheFix) {
  const std::string server = "[tools.mcp.a]\ncommand = ['a']\n";
  const std::string remote = "[tools.mcp.a]\nurl = 'https://a.test'\n";
  const std::string client = "[tools.client.a]\ndescription = 'A.'\n";
  const Refusals rows{
      {"\nbundles.a = 'a:'",
       "invalid_environment: /work/env.toml:2: bundles.a: 'a:' does not name"},
      {"bundles.'a b' = 'a'", "cannot be part of a tool's name"},
      {concat("bundles.", std::string(33, 'a'), " = 'a'"), "use up to 32"},
      {numbered(65, "bundles.b", " = 'a'\n"), "at most 64 bundles"},
      {"bundle_store.token = 'x'", "no url to send it to"},
      {"bundle_store.url = 'https://a.test/?x'", "leave out the query"},
      {"bundle_store.url = 'https://a.test/${secret:x}'", "can hold no secret"},
      {"bundle_store.trusted_keys = []", "the list is empty"},
      {"bundle_store.trusted_keys = ['ed25519:00']", "is not a public key"},
      {"bundle_store.timeout = '2d'", "over the limit of 1d"},
      {"tools.expose = 'all'", R"(use "direct" or "dispatch")"},
      {"tools.grants = ['workspace_status']", "neither granted nor withheld"},
      {"tools.ask = ['bash']", "is built in"},
      {"bundles.a = 'a'\ntools.grants = ['a_x, a_y']", "is not one name or glob"},
      {"bundles.a = 'a'\ntools.ask = ['b_*']", ":2: tools.ask: 'b_*' matches no tool"},
      {"bundles.a = 'a'\ntools.optional = ['a']", "KEY_* covers them all"},
      {"[tools.grpc.a]", "unknown key 'tools.grpc'"},
      {"[tools.mcp]\ncommand = ['a']", "a server needs a name"},
      {"[tools.mcp.a]", "either a command or a url"},
      {"tools.mcp.a.command = 'node a.js'", "with each word apart"},
      {"tools.mcp.a.command = []", "names no program"},
      {"tools.mcp.a.command = ['a', '${secret:x}']", "cannot be put on a command line"},
      {numbered(65, "tools.mcp.s", ".command = ['a']\n"), "at most 64 MCP servers"},
      {server + "url = 'https://a.test'", "either a command or a url"},
      {server + "run_in = 'cloud'", R"(use "sandbox" or "host")"},
      {server + "env.A = '${secret:x}'", "a secret cannot go to a server that runs in the sandbox"},
      {server + "headers.A = 'b'", "'headers' does nothing"},
      {server + "[bundles]\na = 'a'", "would collide"},
      {remote + "run_in = 'host'", "'run_in' does nothing"},
      {remote + R"(headers.A = "b\nC: d")", "line break"},
      {"tools.http.a.description = 'A.'", "has no 'url'"},
      {"[tools.client.a]", "has no 'description'"},
      {"tools.client.bash.description = 'A.'", "collides"},
      {"tools.client.shell.description = 'A.'", "collides"},
      {client + "[tools.http.a]\ndescription = 'A.'\nurl = 'https://a.test'", "collides"},
      {client + "input_schema = 3", "expected a table, or JSON"},
      {client + "input_schema.default = 2026-01-01", "JSON has no dates"},
      {numbered(kMostTools + 1, "tools.client.t", ".description = 'A'\n"), "at most 1024 tools"},
  };
  for (const auto& [text, want] : rows)
    EXPECT_THAT(outcome(tools_of(text)), HasSubstr(want)) << quote(text);
}

TEST(BundleManifest, IsReadHoweverTheFileWasSaved) {
  const std::vector<std::string> lines{"name = 'lint'",
                                       "description = 'Checks.'",
                                       "[[tools]]",
                                       "name = 'check'",
                                       "description = 'One file.'",
                                       "command = ['bin/lint', '-1']",
                                       "timeout = '5s'",
                                       "input_schema.required = ['path']",
                                       "[mcp]",
                                       "command = 'bin/serve'",
                                       "env.LEVEL = '2'",
                                       "timeout = '7s'"};
  for (const std::string& text : {join(lines, "\n"), "\xEF\xBB\xBF" + join(lines, " # why\r\n")}) {
    const Manifest read = must(parse_manifest(text));
    EXPECT_EQ(concat(read.name, " ", read.description), "lint Checks.");
    EXPECT_EQ(read.tools.at(0), (DeclaredTool{.name = "check",
                                              .description = "One file.",
                                              .input_schema = R"({"required":["path"]})",
                                              .command = {"bin/lint", "-1"},
                                              .timeout = 5s}));
    EXPECT_EQ(read.server.value(),
              (ToolServer{.command = {"bin/serve"}, .variables = {{"LEVEL", "2"}}, .timeout = 7s}));
  }
}

TEST(BundleManifest, NamesTheLineTheCauseAndTheFix) {
  const std::string tool = "[[tools]]\nname = 'a'\ndescription = 'A.'\ncommand = ['a']\n";
  const std::string named = "name = 'lint'\n";
  const Refusals rows{
      {"", "invalid_request: bundle.toml gives no name"},
      {"name = '../a'", "is not a bundle's name"},
      {named + "descripton = ''", "invalid_request: bundle.toml:2: unknown key 'descripton'"},
      {named + "[[tools]]\nname = 'a'\ndescription = 'A.'", "has no 'command'"},
      {named + "[[tools]]\nname = 'a.b'", "cannot be part of a tool's name"},
      {named + tool + tool, "two tools are named 'a'"},
      {named + "[mcp]", "has no 'command'"},
      {named + "[mcp]\ncommand = ['a']\nrun_in = 'host'", "unknown key 'mcp.run_in'"},
      {named + "[mcp]\ncommand = ['a']\nenv.A = '${secret:x}'", "where no secret may go"},
  };
  for (const auto& [text, want] : rows)
    EXPECT_THAT(outcome(parse_manifest(text)), HasSubstr(want)) << quote(text);
}

TEST(BundleReferences, HaveATagOrAWholeDigest) {
  const std::string digest = "sha256:" + std::string(64, 'a');
  EXPECT_EQ(must(parse_bundle_reference("lint")), (BundleReference{"lint", "latest", ""}));
  EXPECT_EQ(must(parse_bundle_reference("lint:1.2")), (BundleReference{"lint", "1.2", ""}));
  EXPECT_EQ(must(parse_bundle_reference("lint@" + digest)), (BundleReference{"lint", "", digest}));
  for (const std::string& text : std::vector<std::string>{
           "", ":1", "lint:", "lint@", "lint@1.2", "lint@sha256:aaaa", "lint:" + digest,
           "lint:1@" + digest, "a/b", "..", "lint:..", "lint:a/b", "lint ", std::string(65, 'a')})
    EXPECT_THAT(outcome(parse_bundle_reference(text)), HasSubstr("does not name a bundle")) << text;
}

TEST(OfferedName, StaysAsGrantsHaveIt) {
  EXPECT_EQ(offered_name("tasks", "get-Item_2"), "tasks_get-Item_2");
  EXPECT_EQ(offered_name("tasks", "admin.list/all"), "tasks_admin_list_all");
  EXPECT_EQ(offered_name("k", std::string(46, 'a')), "k_" + std::string(46, 'a'));
  EXPECT_EQ(offered_name("k", std::string(47, 'a')), "k_" + std::string(37, 'a') + "_f5026335");
  EXPECT_NE(offered_name("k", std::string(60, 'a') + "1"),
            offered_name("k", std::string(60, 'a') + "2"));
}

TEST(Globs, ReachAKeyOnlyIfOneOfItsToolsCouldMatch) {
  for (const char* glob : {"*", "l*", "lint*", "lint_*", "lint_check", "*_check", "l?nt_a", "[l]*"})
    EXPECT_TRUE(reaches_key(glob, "lint")) << glob;
  for (const char* glob : {"", "lint", "linter_*", "lint-*", "Lint_*", "tasks_*", "a_lint_*"})
    EXPECT_FALSE(reaches_key(glob, "lint")) << glob;
}

TEST(Globs, MatchWholeNames) {
  const std::vector<std::string> globs{"lint_check"};
  EXPECT_TRUE(matches_any(globs, "lint_check"));
  EXPECT_FALSE(matches_any(globs, "lint_check_all"));
  EXPECT_FALSE(matches_any(globs, std::string("lint_check\0x", 12)));
  EXPECT_FALSE(matches_any({}, "lint_check"));
}

}  // namespace
}  // namespace carrel
