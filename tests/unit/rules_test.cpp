#include "model/policy/authority.h"

#include "lib/address/address.h"
#include "lib/crypto/crypto.h"
#include "model/config/daemon_settings.h"
#include "model/environment/image.h"
#include "programs/content/layer_path.h"
#include "support.h"

namespace carrel {
namespace {

using Case = std::pair<std::string_view, std::string_view>;

TEST(Authority, GivesEachScopeItsEnvironmentsAndNoOthers) {
  struct Row {
    Scope scope;
    std::string_view allowed;
  };
  for (const Row& row : std::vector<Row>{
           {{}, "default support team-a"},
           {{.tenant = "acme"}, "default"},
           {{.tenant = "acme", .admin = true}, "default support team-a"},
           {{.tenant = "acme", .environments = {"team-*", "sup"}}, "team-a"},
           {{.environments = {"support"}}, "support"},
       }) {
    std::vector<std::string> allowed{"default", "support", "team-a"};
    std::erase_if(allowed,
                  [&](const std::string& name) { return !require_environment({row.scope}, name); });
    EXPECT_EQ(join(allowed, " "), row.allowed);
  }
}

TEST(Authority, NeedsTheShellGrantOnceAnyIsGiven) {
  EXPECT_TRUE(require_shell({}));
  EXPECT_TRUE(require_shell({{.grants = {"lint_*", "*"}}}));
  EXPECT_THAT(outcome(require_shell({{.grants = {"shell_*", "bash"}}})), HasSubstr("not_granted"));
}

TEST(Authority, TokensEndAtTheirTime) {
  EXPECT_EQ(token_state({.expires_ms = 10}, 9), TokenState::active);
  EXPECT_EQ(token_state({.expires_ms = 10}, 10), TokenState::expired);
  EXPECT_EQ(token_state({}, INT64_MAX), TokenState::active);
  EXPECT_EQ(token_state({.revoked_ms = 5}, 1), TokenState::revoked);
}

TEST(ImageReference, HasOneSpellingThatParsesToItself) {
  for (const auto& [text, name] : std::vector<Case>{
           {"alpine", "alpine"},
           {"docker.io/library/alpine:latest", "alpine"},
           {"index.docker.io/org/app:V1.2", "org/app:V1.2"},
           {"docker.io/my.org/app", "docker.io/my.org/app"},
           {"docker.io/library/a/b", "library/a/b"},
           {"Example.COM:5000/a/b:c", "example.com:5000/a/b:c"},
           {"localhost/app", "localhost/app"},
           {"[::1]:5000/app", "[::1]:5000/app"},
       }) {
    EXPECT_EQ(must(parse_image_reference(text)).name(), name);
    EXPECT_EQ(must(parse_image_reference(name)).name(), name);
  }
  for (const char* bad : {"", "App", "a:", "a:-b", "a/../b", "/a", "a//b", "a b", "a?b",
                          "a@sha256:12", "https://a.b/c", "a.b:x/c", "[.:/c", "u@a.b/c", "a.b/"}) {
    EXPECT_THAT(outcome(parse_image_reference(bad)), HasSubstr("invalid_request")) << bad;
  }
  for (const char* reserved : {"host", "host:latest", "library/host", "sha256:abc"})
    EXPECT_FALSE(new_image_name(reserved)) << reserved;
}

TEST(LayerPath, NeverLeavesTheImage) {
  for (const auto& [name, clean] : std::vector<Case>{
           {"./a//b/", "a/b"}, {"/etc/x", "etc/x"}, {"./", ""}, {"a/..b/...", "a/..b/..."}}) {
    EXPECT_EQ(must(content::clean_layer_path(name)), clean);
  }
  for (const char* bad : {"..", "../a", "a/../b", "a/.."})
    EXPECT_FALSE(content::clean_layer_path(bad)) << bad;
  for (const auto& [path, target] : std::vector<Case>{
           {"var/run", "../run"}, {"a", "/etc/passwd"}, {"a/b/c", "../../d"}, {"a", "."}}) {
    EXPECT_TRUE(content::check_link_target(path, target)) << target;
  }
  for (const auto& [path, target] :
       std::vector<Case>{{"a", ".."}, {"a/b", "../../a"}, {"a", "b/../../c"}, {"a", ""}}) {
    EXPECT_FALSE(content::check_link_target(path, target)) << target;
  }
}

TEST(Address, IsReadWithoutLookingAnythingUp) {
  for (const auto& [text, address] : std::vector<Case>{{":80", "127.0.0.1:80"},
                                                       {"0", "127.0.0.1:0"},
                                                       {"[::]:1", "[::]:1"},
                                                       {"Host:65535", "host:65535"}}) {
    EXPECT_EQ(must(parse_listen_address(text)).text(), address);
  }
  for (const char* bad : {"", "host", "::1:80", "a:65536", "http://a:1", "[::1]"})
    EXPECT_FALSE(parse_listen_address(bad)) << bad;
  const ServerUrl url = must(parse_server_url("HTTPS://[::1]/carrel/"));
  EXPECT_EQ(concat(url.text(), url.prefix, " ", url.tls), "[::1]:443/carrel 1");
  for (const char* bad : {"host:80", "ftp://a", "http://", "http://u:p@a", "http://a/b c"})
    EXPECT_FALSE(parse_server_url(bad)) << bad;
  for (const char* host : {"localhost", "127.8.0.1", "::1"}) EXPECT_TRUE(is_loopback(host)) << host;
  for (const char* host :
       {"127.0.0.1.example.com", "localhost.example.com", "10.0.0.1", "127.a.b.c"})
    EXPECT_FALSE(is_loopback(host)) << host;
}

TEST(Capacity, ANamedQuotaOutranksTheGeneralOne) {
  const auto with = [](const std::string& quotas) {
    return read_daemon_settings([&](std::string_view name) {
      return name == kTenantQuotaVariable ? std::optional(quotas) : std::nullopt;
    });
  };
  const Capacity capacity = must(with("acme = 50, 10")).capacity;
  EXPECT_EQ(concat(capacity.for_tenant("acme"), " ", capacity.for_tenant("other")), "50 10");
  EXPECT_EQ(must(with("acme=1")).capacity.for_tenant("other"), 0U);
  for (const char* bad : {"0", "=1", "a b=1", "a=", "ten"}) EXPECT_FALSE(with(bad)) << bad;
}

TEST(Encodings, GiveBackEveryLengthAndRefuseOtherText) {
  for (std::string bytes; bytes.size() < 8; bytes += '\xFE') {
    EXPECT_EQ(from_base64(to_base64(bytes)), bytes);
    EXPECT_EQ(from_hex(to_hex(bytes)), bytes);
  }
  EXPECT_EQ(from_base64("YQ"), "a");
  for (const char* bad : {"Y", "Y=Q=", "YQ!=", "YQ-_", " YQ="})
    EXPECT_EQ(from_base64(bad), std::nullopt) << bad;
}

}  // namespace
}  // namespace carrel
