#include "model/config/registry_settings.h"

#include "model/policy/presets.h"
#include "samples.h"

namespace carrel {
namespace {

// A name that starts with a slash is a file, and any other a variable. Each registry is expected as
// "URL|ROLE|LOGIN", however the files were saved.
void expect_registries(std::string_view preset, const std::map<std::string, std::string>& given,
                       const std::vector<std::string>& want) {
  const auto value = [&](const std::string& name) {
    return given.contains(name) ? given.at(name) : name == "HOME" ? "/me" : "";
  };
  const auto names = [&](const std::string& folder) {
    std::vector<std::string> found;
    for (const auto& [path, text] : given) {
      if (path.starts_with(folder + "/")) found.push_back(path.substr(folder.size() + 1));
    }
    return found;
  };
  const auto forms_of = [](std::string text) {
    std::vector<std::string> forms = saved_forms(text);
    std::ranges::replace(text, '\n', '\r');
    forms.push_back(text);
    return forms;
  };
  for (size_t form = 0; form < forms_of("").size(); ++form) {
    const auto file = [&](const std::string& path) {
      return given.contains(path) ? forms_of(given.at(path))[form] : "";
    };
    std::vector<std::string> found;
    for (const auto& [mirror, login, path, path_with_token] :
         find_registries(preset, {file, value, names}))
      found.push_back(concat(mirror.url, "|", mirror.role, "|", login.authorization, login.user,
                             login.password.empty() ? "" : ":", login.password));
    EXPECT_THAT(found, testing::UnorderedElementsAreArray(want))
        << "form " << form << " of " << testing::PrintToString(given);
  }
}

TEST(RegistrySettings, OfNpm) {
  expect_registries("@npm", {}, {"https://registry.npmjs.org/||"});
  expect_registries(
      "@npm", {{"TOKEN", "t0ken"}, {"/me/.npmrc", R"(registry = "https://a.test/npm/all"
; registry=https://old.test/
# the team's own
@team:registry=https://b.test:8443/ ; since May
//a.test/npm/:_authToken=${TOKEN}
//b.test:8443/:_auth='bWU6cHc='
)"}},
      {"https://a.test/npm/all||Bearer t0ken", "https://b.test:8443/|@team|Basic bWU6cHc="});
  expect_registries("@npm",
                    {{"/etc/npmrc", "registry=https://old.test/\n"},
                     {"/me/.npmrc", "registry=https://a.test/\t# ours\n"}},
                    {"https://a.test/||"});
  expect_registries(
      "@npm",
      {{"NPM_CONFIG_REGISTRY", "http://b.test"},
       {"/me/.npmrc",
        "registry=https://a.test/\n//b.test/:username=me\n//b.test/:_password=cHc=\n"}},
      {"http://b.test||me:cHc="});
}

TEST(RegistrySettings, OfNpmIncludeTheGlobalFileBeneathItsPrefix) {
  std::map<std::string, std::string> given{{"PATH", "/me/bin:/me/node/bin:/usr/local/bin"},
                                           {"/me/node/bin/npm", "#!"},
                                           {"/usr/local/bin/npm", "#!"},
                                           {"/me/node/etc/npmrc", "registry=https://a.test/\n"},
                                           {"/me/tools/etc/npmrc", "registry=https://b.test/\n"}};
  expect_registries("@npm", given, {"https://a.test/||"});
  given["/me/.npmrc"] = "prefix=~/tools\n";
  expect_registries("@npm", given, {"https://b.test/||"});
}

TEST(RegistrySettings, GiveALoginToNoOtherHostPortOrPath) {
  for (const char* other : {"a.tes/", "a.test/", "a.test", "a.test:844", "a.test:8443/np",
                            "a.test:8443/other/", "b.a.test:8443/"})
    expect_registries(
        "@npm",
        {{"/me/.npmrc", concat("registry=https://a.test:8443/npm/\n//", other, ":_authToken=t\n")}},
        {"https://a.test:8443/npm/||"});
  expect_registries("@pypi",
                    {{"PIP_INDEX_URL", "https://a.test/simple"},
                     {"/me/.netrc", "machine b.a.test login x password y\ndefault login me\n"}},
                    {"https://a.test/simple||"});
}

TEST(RegistrySettings, OfPip) {
  expect_registries("@pypi", {}, {});
  expect_registries("@pypi",
                    {{"/me/.netrc", "machine b.test\n\tlogin you\n\tpassword \"word\"\n"},
                     {"/etc/pip.conf", "[global]\nindex-url = https://old.test/simple\n"},
                     {"/me/.config/pip/pip.conf", R"([global]
# index-url = https://older.test/simple
Index-URL: https://me%40corp:p%2Fw@a.test/simple
[install]
extra_index_url =
    https://b.test/simple
    https://c.test/simple/
timeout = 60
)"}},
                    {"https://a.test/simple||me@corp:p/w", "https://b.test/simple|extra|you:word",
                     "https://c.test/simple/|extra|"});
}

TEST(RegistrySettings, OfCargoAndGo) {
  expect_registries("@crates",
                    {{"/me/.cargo/credentials.toml", "[registries.corp]\ntoken = 'Bearer t'\n"},
                     {"/me/.cargo/config.toml", R"([source.crates-io]
replace-with = "corp" # ours
[registries]
corp = { index = "sparse+https://a.test/index/" }
)"}},
                    {"https://a.test/index/||Bearer t", "https://a.test/index/|corp|Bearer t"});
  expect_registries("@go",
                    {{"/me/.config/go/env", "GOPROXY=https://a.test/go|https://b.test,direct\n"},
                     {"/me/.netrc", "machine a.test login me password word\n"}},
                    {"https://a.test/go|GOPROXY=https://a.test/go|https://b.test|direct\n|me:word",
                     "https://b.test||"});
  expect_registries("@go", {{"GOPROXY", "off"}}, {});
  expect_registries("@go", {{"GOPRIVATE", "a.test/*"}},
                    {"https://proxy.golang.org|GOPRIVATE=a.test/*\n|"});
}

TEST(RegistrySettings, OfApt) {
  expect_registries(
      "@apt",
      {{"/etc/apt/auth.conf.d/a.conf", "machine a.test/debian login me password w\n"},
       {"/etc/apt/sources.list",
        "# deb http://old.test/ stable main\n"
        "deb [arch=amd64] https://a.test/debian stable main # ours\n"},
       {"/etc/apt/sources.list.d/b.list.save", "\ndeb http://old.test/ stable main\n"},
       {"/etc/apt/sources.list.d/b.sources", R"(Types: deb
URIs: http://b.test/
Suites: stable
Components: main contrib
Signed-By: /etc/b.gpg

Enabled: no
URIs: http://off.test/
Suites: stable
)"}},
      {"https://a.test/debian|deb [arch=amd64] https://a.test/debian stable main|me:w",
       "http://b.test/|deb [signed-by=/etc/b.gpg] http://b.test/ stable main contrib|"});
}

TEST(RegistrySettings, OfConda) {
  constexpr auto kOwnFirst = R"("https://b.test/c", "defaults")";
  for (const auto& [channels, list] :
       TextPairs{{"\n  - https://b.test/c # ours\n  - defaults", kOwnFirst},
                 {"\n- defaults\n- 'https://b.test/c'", R"("defaults", "https://b.test/c")"},
                 {" [\"https://b.test/c\", defaults]", kOwnFirst}})
    expect_registries(
        "@conda",
        {{"/me/.condarc", concat("channels:", channels, "\nchannel_alias: https://a.test\n")}},
        {concat("https://a.test|channel_alias: \"https://a.test\"\nchannels: [", list, "]\n|"),
         "https://b.test/c||"});
  expect_registries("@conda", {{"/me/.condarc", "default_channels:\n  - https://a.test/main\n"}},
                    {"https://a.test/main|default_channels: [\"https://a.test/main\"]\n|"});
}

TEST(RegistrySettings, KeepATokenInAPathOutOfTheAddress) {
  const UserSettings settings{
      [](const std::string& /*path*/) { return "channels:\n  - https://a.test/t/ab-t0ken/c\n"; },
      [](const std::string& /*name*/) { return ""; }};
  EXPECT_THAT(
      find_registries("@conda", settings).at(0).mirror.url,
      testing::AllOf(testing::StartsWith("https://a.test/"), testing::Not(HasSubstr("t0ken"))));
}

TEST(PathTokens, ArePutBackOnlyBeneathTheirMirror) {
  const std::string stand_in(kWithheldToken);
  for (const auto& [target, want] : TextPairs{{"/t/" + stand_in + "/c/a?b", "/t/t0ken/c/a?b"},
                                              {"/t/**%2A**/c", "/t/t0ken/c"},
                                              {"/t/" + stand_in + "/cd/a", ""},
                                              {"/t/" + stand_in + "?/c", ""},
                                              {"/u/" + stand_in + "/c/a", ""},
                                              {"/t/other/c/" + stand_in, ""}})
    EXPECT_EQ(with_path_token(target, "/t/t0ken/c").value_or(""), want) << target;
}

TEST(RegistrySettings, OfMaven) {
  // The blocked mirror is in Maven's own settings.xml, which people copy.
  expect_registries("@maven", {{"WORD", "word"}, {"/me/.m2/settings.xml", R"(<settings><mirrors>
  <!-- <mirror><id>old</id><mirrorOf>*</mirrorOf><url>https://old.test</url></mirror> -->
  <mirror><id>corp</id><mirrorOf>*,!own</mirrorOf><url>
    https://a.test/maven
  </url></mirror>
  <mirror><id>maven-default-http-blocker</id><mirrorOf>external:http:*</mirrorOf>
    <url>http://0.0.0.0/</url><blocked>true</blocked></mirror>
</mirrors><servers>
  <server><id>corp</id><username>me</username><password>a&amp;${env.WORD}</password></server>
  <server><id>other</id><username>you</username><password>b</password></server>
</servers></settings>
)"}},
                    {"https://a.test/maven|*,!own|me:a&word"});
}

}  // namespace
}  // namespace carrel
