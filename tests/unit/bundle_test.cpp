#include "backends/interface/runtime.h"
#include "model/conversation/notice.h"
#include "storage/bundles.h"
#include "support.h"

namespace carrel {
namespace {

using testing::ElementsAre;

using SharedStates = std::shared_ptr<const std::vector<BundleState>>;

// A frontend that skips Bundles::resolve has nothing to start a sandbox with.
static_assert(!std::is_default_constructible_v<ResolvedBundles>);
static_assert(!std::is_aggregate_v<ResolvedBundles>);
static_assert(!std::is_constructible_v<ResolvedBundles, std::nullptr_t>);
static_assert(!std::is_constructible_v<ResolvedBundles, SharedStates>);
static_assert(!std::is_constructible_v<ResolvedBundles, std::vector<BundleState>>);
static_assert(!std::is_default_constructible_v<MachineSpec>);

template <class Spec, class... Last>
concept Startable = requires(Last... last) { Spec{Keep::discard, "", nullptr, last...}; };
static_assert(Startable<MachineSpec, ResolvedBundles>);
static_assert(!Startable<MachineSpec>);

Task<> resolve_into(Bundles* bundles, std::shared_ptr<const ToolSettings> settings,
                    std::optional<ResolvedBundles>* resolved) {
  *resolved = co_await bundles->resolve(settings, Bundles::Purpose::start);
}

// What an empty store makes of an environment file.
ResolvedBundles resolved_from(std::string text) {
  const TemporaryFolder base;
  Loop loop;
  db::Executor store(loop, must(db::open_database(base / "carrel.db")));
  Secrets secrets(loop, store, base / "key");
  EgressContext egress_context(loop, store, secrets);
  HttpClient http_client(egress_context);
  BlobSharing alone;
  Bundles bundles(egress_context, http_client, store, base / "bundles", alone,
                  [](const Bundle&) {});
  std::optional<ResolvedBundles> resolved;
  loop.run(
      resolve_into(&bundles, must(parse_environment({"", std::move(text)}, "a")).tools, &resolved));
  return resolved.value();
}

// Nothing else can make one, so this overwrites the entry of a real answer.
ResolvedBundles resolved_as(BundleState state) {
  ResolvedBundles resolved = resolved_from("bundles.lint = 'lint'");
  const_cast<BundleState&>(resolved.all().front()) = std::move(state);
  return resolved;
}

BundleState lint_at(char digit, Manifest manifest = {}) {
  return {
      "lint",
      {"lint", "latest"},
      std::make_shared<Bundle>(Bundle{"sha256:" + std::string(64, digit), std::move(manifest)})};
}

TEST(BundleChanges, AreOnlyWhatANewSandboxWouldGetOtherwise) {
  const ResolvedBundles none = resolved_from("");
  const ResolvedBundles gone = resolved_from("bundles.lint = 'lint'");
  const ResolvedBundles unknown =
      resolved_as({.key = "lint", .reference = {"lint", "latest"}, .unanswered = true});
  const ResolvedBundles first = resolved_as(lint_at('1'));
  BundleState retagged = lint_at('1');
  retagged.reference.tag = "2";
  const std::string at_first = "lint is at " + short_digest(lint_at('1').content->digest);
  struct Row {
    const char* name;
    ResolvedBundles mounted;
    ResolvedBundles wanted;
    std::string want;
  };
  for (const Row& row :
       std::vector<Row>{{"the same", first, first, ""},
                        {"the same build by another tag", first, resolved_as(retagged), ""},
                        {"a silent store", first, unknown, ""},
                        {"still missing", gone, gone, ""},
                        {"never had, and left out", gone, none, ""},
                        {"another build", resolved_as(lint_at('2')), first, at_first},
                        {"added", none, first, at_first},
                        {"back", gone, first, at_first},
                        {"added, and missing", none, gone, "lint is lint:latest"},
                        {"withdrawn", first, gone, "lint can no longer be had"},
                        {"left out", first, none, "lint is left out"}})
    EXPECT_EQ(join(bundle_changes(row.mounted, row.wanted), "; "), row.want) << row.name;
}

TEST(BundleNotices, GiveBothAudiencesEveryReason) {
  const NoticeText notice_text =
      bundles_missing(resolved_from("bundles = { a = 'x:1', b = 'y' }")).value();
  EXPECT_EQ(notice_text.reason, Reason::tool_unavailable);
  for (const std::string& text : {notice_text.for_user, notice_text.for_model}) {
    EXPECT_THAT(text, HasSubstr("because the store has no x:1"));
    EXPECT_THAT(text, HasSubstr("because the store has no y:latest"));
  }
  EXPECT_FALSE(bundles_missing(resolved_from("")));
  EXPECT_FALSE(bundles_missing(resolved_as(lint_at('1'))));
}

TEST(BundleTools, MayNotTakeAnotherToolsName) {
  BundleState state = lint_at('1', {.tools = {{.name = "file"}}});
  EXPECT_EQ(outcome(check_declared_names({}, resolved_as(state))), "ok");
  EXPECT_THAT(outcome(check_declared_names({.tools = {{.name = "lint_file"}}}, resolved_as(state))),
              HasSubstr("'lint_file', which collides"));
  state.key = "read";
  EXPECT_THAT(outcome(check_declared_names({}, resolved_as(state))),
              HasSubstr("'read_file', which collides"));
}

TEST(BundleTools, FindOnlyTheirOwnFilesInTheBundle) {
  const BundleState state{
      .key = "lint", .content = std::make_shared<Bundle>(Bundle{.own_files = {"./a.js", "b/c"}})};
  EXPECT_THAT(command_in(state, {"node", "./a.js", "b/c", "d"}),
              ElementsAre("node", "/opt/tools/lint/a.js", "/opt/tools/lint/b/c", "d"));
}

TEST(Signatures, BindTheKeyTheNameAndTheContent) {
  const std::string statement = signed_statement("lint", "sha256:1");
  const Signature good = must(sign(must(new_signing_key()), statement));
  const Signature other = must(sign(must(new_signing_key()), statement));
  EXPECT_TRUE(verifies(good, statement));
  EXPECT_FALSE(verifies(good, signed_statement("other", "sha256:1")));
  EXPECT_FALSE(verifies(good, signed_statement("lint", "sha256:2")));
  for (const Signature& bad : std::vector<Signature>{{other.key, good.value},
                                                     {good.key, good.value.substr(2)},
                                                     {good.key, good.value + "00"},
                                                     {good.key, "not hex"},
                                                     {good.key.substr(8), good.value},
                                                     {"ed25519:", ""}})
    EXPECT_FALSE(verifies(bad, statement)) << bad.key << " " << bad.value;
  for (const std::string& key : {std::string(), good.key})
    EXPECT_THAT(outcome(sign(key, statement)), HasSubstr("not an Ed25519 private key"));
}

TEST(Signatures, ThatOpenSslMadeStayValid) {
  EXPECT_TRUE(verifies({"ed25519:075c7c2c9f083d280adfe540aa878dd52a7812a6c78edd2a103a6ac5a5eea23e",
                        "1f6231cde5eff55cccb985b53ab26f39fd61c0cdd3ee5bf2f63703b50664a1e2"
                        "994de48d24ca50c29030ca7b8e1dfe59f2c9dd47f8f6cbf4ec5b7ede2c7afc02"},
                       signed_statement("lint", "sha256:" + std::string(64, 'a'))));
}

}  // namespace
}  // namespace carrel
