#include "model/policy/allow_entries.h"
#include "model/policy/narrowing.h"
#include "model/policy/presets.h"
#include "samples.h"

namespace carrel {
namespace {

Network allowing(const std::vector<std::string>& entries) {
  Network network;
  for (const std::string& entry : entries) must(add_allowed(network, entry));
  return network;
}

// Each request is "METHOD HOST[:PORT]/PATH".
void expect_requests(const Network& network, bool want, const std::vector<std::string>& requests) {
  for (const std::string& request : requests) {
    const size_t space = request.find(' ');
    const WebUrl url = must(parse_web_url("https://" + request.substr(space + 1)));
    const Result<RequestPath> path = parse_request_path(request.substr(request.find('/')));
    const Address place{url.host, url.port};
    EXPECT_EQ(allows(network.allow, place) && path &&
                  allows_request(network, place, request.substr(0, space), path->normal),
              want)
        << request;
  }
}

TEST(RequestPaths, HaveOneNormalForm) {
  for (const auto& [given, normal, target] : std::vector<std::array<std::string, 3>>{
           {"/", "/", "/"},
           {"/a/b/c/./../../g", "/a/g", "/a/g"},
           {"/a/b/..", "/a/", "/a/"},
           {"/../../a", "/a", "/a"},
           {"/a/%2e%2E/b?c=/../d", "/b", "/b?c=/../d"},
           {"//b.test/a", "/b.test/a", "/b.test/a"},
           {"/%61%7e/..b/c..", "/a~/..b/c..", "/%61%7e/..b/c.."},
           {"/@scope%2fname", "/@scope%2Fname", "/@scope%2fname"},
           {"/é/%c3%a9/*", "/%C3%A9/%C3%A9/%2A", "/é/%c3%a9/*"},
           {"/%e2%82%ac/100%", "/%E2%82%AC/100%25", "/%e2%82%ac/100%"}}) {
    EXPECT_EQ(must(parse_request_path(given)).normal, normal);
    EXPECT_EQ(must(parse_request_path(given)).target, target);
  }
  for (const char* bad : {"", "*", "a/b", "/a\\b", "/a#b", "/a/..%2fb", "/a/%2e%2e%5cb", "/a/..;/b",
                          "/a/%252e%252e/b", "/a/..%00/b", "/a/..%20/b", "/a%0d%0ab"})
    EXPECT_THAT(outcome(parse_request_path(bad)), HasSubstr("invalid_request")) << bad;
  EXPECT_THAT(outcome(parse_request_path("/" + std::string(8192, 'a'))), HasSubstr("too_large"));
}

TEST(RequestPaths, ThatMatchAFolderStayInItHoweverTheServerDecodes) {
  const RequestPattern pattern{{}, {"/in/**"}};
  Samples samples;
  int matched = 0;
  for (int round = 0; round < 5000; ++round) {
    const std::string given =
        "/in/" + samples.text({"/", "/", ".", "..", "%2e", "%2f", "%5c", "%25", "2e", "in"}, 8);
    const Result<RequestPath> path = parse_request_path(given);
    if (!path || !pattern.matches("GET", path->normal)) continue;
    ++matched;
    std::string read = percent_decoded(percent_decoded(path->target));
    std::ranges::replace(read, '\\', '/');
    ASSERT_EQ(split(read, '/').at(0), "in") << given;
    ASSERT_EQ(std::ranges::count(split(read, '/'), ".."), 0) << given;
  }
  EXPECT_GT(matched, 1000);
}

TEST(PathGlobs, MatchBySegment) {
  for (const auto& [glob, path, want] : std::vector<std::tuple<std::string, std::string, bool>>{
           {"/", "/", true},
           {"/", "/a", false},
           {"/a/*", "/a/.b?c/d", true},
           {"/a/*", "/a/b/c", false},
           {"/a/*", "/a/b%2Fc", false},
           {"/a/**", "/a", true},
           {"/a/**", "/a/b%2Fc/d", true},
           {"/a/**", "/ab", false},
           {"/a/**", "/A/b", false},
           {"/a/**", "/a%2Fb", false},
           {"/a/**", "/b/a/c", false},
           {"/a/**/z", "/a/b/c/z", true},
           {"**/*.tgz", "/a/-/b.tgz", true},
           {"/[ab]", "/a", false},
           {"/[ab]", "/%5Bab%5d", true},
           {"/my files/é", "/my%20files/%c3%a9", true}}) {
    const RequestPattern pattern{{}, {must(parse_path_glob(glob))}};
    EXPECT_EQ(pattern.matches("GET", must(parse_request_path(path)).normal), want)
        << glob << " " << path;
  }
  for (const char* bad : {"", "a/b", "https://a.test/b", "/a?b=c", "/a/../b", "/a**", "/a\nb"})
    EXPECT_THAT(outcome(parse_path_glob(bad)), HasSubstr("invalid_request")) << bad;
}

TEST(RequestRules, AllowOnlyWhatTheyMatchEvenOnAnAllowedHost) {
  for (const std::string& text : saved_forms(R"([network]
allow = ["a.test", "*.test", "POST a.test/graphql"]
[[network.rules]]  # read one repository
host = "A.test"
methods = ["get", 'HEAD']
paths = ["/repos/me/app/**"]
)")) {
    const Network network = must(environment_with(text)).boundary.network;
    expect_requests(network, true,
                    {"GET a.test/repos/me/app/issues", "POST a.test/graphql", "PUT b.test/"});
    expect_requests(network, false,
                    {"PUT a.test/repos/me/app/x", "get a.test/repos/me/app", "GET a.test:80/user",
                     "GET a.test/repos/me/app/../other", "GET a.test/repos/me/app2"});
  }
  for (const char* bad : {"host = 'a.test'", "methods = ['GET']", "host = 'a.test'\npaths = []",
                          "host = 'a.test'\nmethods = ['GET, HEAD']"})
    EXPECT_FALSE(environment_with(concat("[[network.rules]]\n", bad))) << bad;
}

TEST(AllowEntries, HaveOneSpelling) {
  for (const auto& [given, want] :
       TextPairs{{" @NPM ", "@npm"},
                 {"Example.COM:22", "example.com:22"},
                 {"get  API.test:8443/%61/**", "GET api.test:8443/a/**"},
                 {"@git:GitHub.com/Me/App.git", "@git:https://github.com/Me/App"},
                 {"@git:http://git.test:3000/app/", "@git:http://git.test:3000/app"}}) {
    EXPECT_EQ(must(parse_allow_entry(given)), want);
    EXPECT_EQ(must(parse_allow_entry(want)), want);
  }
  for (const char* bad :
       {"@", "@npm,@pypi", "GET a.test", "GET /a", "GET https://a.test/", "@git:a.test",
        "@git:a.test/me/*", "@git:*.test/a", "@git:git@a.test:me/app", "@git:a.test/me/../b"})
    EXPECT_THAT(outcome(parse_allow_entry(bad)), HasSubstr("invalid_request")) << bad;
  EXPECT_THAT(outcome(parse_allow_entry("@pypy")), HasSubstr("did you mean '@pypi'"));
  EXPECT_THAT(outcome(parse_allow_entry("@git:https://me:hunter2@a.test/b")),
              testing::AllOf(HasSubstr("no login"), testing::Not(HasSubstr("hunter2"))));
}

TEST(AllowEntries, AreListedAndSuggestedAsTheyWereGiven) {
  const Network network = allowing({"@npm", "a.test", "GET b.test/c/**", "@npm"});
  EXPECT_THAT(allow_entries(network), testing::ElementsAre("@npm", "a.test", "GET b.test/c/**"));
  EXPECT_EQ(entry_for(network, {"registry.npmjs.org", 443}), "@npm");
  EXPECT_EQ(entry_for(network, {"a.test", 443}), "a.test");
  EXPECT_EQ(entry_for(network, {"a.test", 22}), "a.test:22");
}

TEST(AllowEntries, ADenialsTargetAllowsThatRequestAlone) {
  const Network network = allowing(
      {request_target("PUT", {"a.test", 8443}, must(parse_request_path("/*/[b]%2fc?d")).normal)});
  expect_requests(network, true, {"PUT a.test:8443/*/[b]%2Fc"});
  expect_requests(network, false,
                  {"PUT a.test:8443/x/[b]%2Fc", "PUT a.test:8443/*/b%2Fc",
                   "GET a.test:8443/*/[b]%2Fc", "PUT a.test/*/[b]%2Fc"});
}

TEST(Presets, DownloadAndNeitherPublishNorPush) {
  const Network network = allowing({"@packages", "@github"});
  expect_requests(
      network, true,
      {"GET registry.npmjs.org/@types%2fnode",
       "POST registry.npmjs.org/-/npm/v1/security/advisories/bulk", "GET pypi.org/simple/six/",
       "GET files.pythonhosted.org/packages/a.whl", "GET index.crates.io/se/rd/serde",
       "GET static.crates.io/crates/a/1/download", "GET proxy.golang.org/a.test/!b/@v/list",
       "GET sum.golang.org/latest", "GET deb.debian.org:80/debian/dists/stable/InRelease",
       "GET de.archive.ubuntu.com:80/ubuntu/", "GET conda.anaconda.org/conda-forge/noarch/a.json",
       "HEAD repo.maven.apache.org/maven2/a.pom", "POST github.com/me/app.git/git-upload-pack",
       "GET codeload.github.com/me/app/tar.gz/main"});
  expect_requests(
      network, false,
      {"PUT registry.npmjs.org/a", "DELETE registry.npmjs.org/a/-rev/1",
       "POST registry.npmjs.org/-/npm/v1/tokens", "POST registry.npmjs.org/-/npm/v1/security/../a",
       "POST upload.pypi.org/legacy/", "PUT crates.io/api/v1/crates/new",
       "GET storage.googleapis.com/other/a", "PUT repo.maven.apache.org/maven2/a.pom",
       "POST github.com/me/app.git/git-receive-pack", "POST api.github.com/gists",
       "POST github.com/me/app.git/git-receive-pack?/git-upload-pack", "GET github.com:22/"});
  expect_requests(allowing({"@packages"}), false, {"GET github.com/"});
  expect_requests(allowing({"@npm", "registry.npmjs.org"}), true, {"PUT registry.npmjs.org/a"});
}

TEST(Presets, GitPushesToTheNamedRepositoryAloneWithItsLogin) {
  const Network network = allowing({"@github", "@git:github.com/me/app"});
  expect_requests(network, true, {"POST github.com/me/app.git/git-receive-pack"});
  expect_requests(network, false,
                  {"POST github.com/me/app2/git-receive-pack", "POST github.com/me/app/settings"});
  ASSERT_EQ(network.inject.size(), 1U);
  EXPECT_FALSE(network.inject[0].may_go_in_clear());
  EXPECT_TRUE(network.inject[0].requests.matches("GET", "/me/app/info/refs"));
  EXPECT_FALSE(network.inject[0].requests.matches("GET", "/me/other/info/refs"));
}

TEST(Presets, AMirrorTakesNoUploadsAndOpensNoOtherPort) {
  Network network;
  add_mirror(network, {"@npm", "https://a.test:8443/npm/"});
  expect_requests(network, true,
                  {"GET a.test:8443/npm/a", "POST a.test:8443/npm/-/npm/v1/security/audits/quick"});
  expect_requests(network, false, {"PUT a.test:8443/npm/a", "GET a.test/npm/a"});
}

TEST(Narrowings, NeverTurnAPresetOrARuleIntoAWholeHost) {
  const Network network = allowing({"@npm", "@pypi", "GET *.a.test/docs/**"});
  const Narrowing narrowing{{std::string(kEveryAddress)}, {"registry.npmjs.org", "b.a.test"}};
  EXPECT_EQ(outcome(check_narrowing(narrowing, network)), "ok");
  expect_requests(narrowed(network, narrowing), true,
                  {"GET registry.npmjs.org/a", "GET b.a.test/docs/c"});
  expect_requests(
      narrowed(network, narrowing), false,
      {"PUT registry.npmjs.org/a", "GET b.a.test/c", "GET c.a.test/docs/c", "GET pypi.org/"});
  EXPECT_THAT(outcome(check_narrowing({narrowing.shut, {"other.test"}}, network)),
              HasSubstr("forbidden"));
}

}  // namespace
}  // namespace carrel
