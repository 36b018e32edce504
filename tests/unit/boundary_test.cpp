#include "model/policy/boundary.h"

#include <rapidcheck.h>

#include "egress/echo_filter.h"
#include "lib/address/ip_address.h"
#include "lib/crypto/crypto.h"
#include "model/environment/environment.h"
#include "model/policy/dns.h"
#include "model/policy/zones.h"
#include "support.h"

namespace carrel {
namespace {

using namespace std::string_literals;

Boundary boundary_of(std::string text) {
  return must(parse_environment({"/work/env.toml", std::move(text)})).boundary;
}

TEST(Hosts, HaveOneSpelling) {
  for (const auto& [given, want] : std::vector<std::pair<std::string, std::string>>{
           {" Example.COM. ", "example.com"},
           {"*.Example.org:8080", "*.example.org:8080"},
           {"BÜCHER.example", "xn--bcher-kva.example"},
           {"faß.example。", "xn--fa-hia.example"},
           {"[2001:DB8:0::1]:22", "[2001:db8::1]:22"},
           {"2001:db8::1", "2001:db8::1"},
           {"[::ffff:10.0.0.1]:5", "10.0.0.1:5"},
           {"*:22", "*:22"}}) {
    EXPECT_EQ(must(parse_allowed_host(given)).text(), want);
    EXPECT_EQ(must(parse_allowed_host(want)).text(), want);
  }
  for (const char* bad :
       {"", ".", "a..b", ".a", "a b", "a,b", "a*.b", "*.*.a", "a.*", "a:0", "a:70000",
        "a:", "127.1", "0x7f000001", "1.2.3.04", "a\nb", "localhost", "127.0.0.1", "10.0.0.0/8"})
    EXPECT_THAT(outcome(parse_allowed_host(bad)), HasSubstr("invalid_request")) << bad;
  EXPECT_THAT(
      outcome(parse_allowed_host("https://me:word@a.example:8443/x?y")),
      testing::AllOf(HasSubstr(R"(write "a.example:8443")"), testing::Not(HasSubstr("word"))));
}

TEST(Hosts, AreAllowedByNameAndPort) {
  const std::vector<std::tuple<std::string, Address, bool>> rows{
      {"a.test", {"a.test", 80}, true},       {"a.test", {"a.test", 443}, true},
      {"a.test", {"a.test", 22}, false},      {"a.test", {"b.a.test", 80}, false},
      {"a.test:22", {"a.test", 443}, false},  {"*.a.test", {"c.b.a.test", 443}, true},
      {"*.a.test", {"a.test", 443}, false},   {"*.a.test", {"ba.test", 443}, false},
      {"*", {"a.test", 22}, false},           {"*", {"93.184.215.14", 443}, true},
      {"*", {"169.254.169.254", 80}, false},  {"*:22", {"localhost", 22}, false},
      {"10.0.0.1:22", {"10.0.0.1", 22}, true}};
  for (const auto& [rule, place, want] : rows)
    EXPECT_EQ(allows(std::array{must(parse_allowed_host(rule))}, place), want)
        << rule << " " << place.text();
}

TEST(Addresses, ThatAreNotPublicAreReachedOnlyWhenNamed) {
  const Network open = boundary_of("network.allow = ['*', '10.9.9.9']").network;
  const auto reaches = [&](std::string_view address, uint16_t port = 443) {
    return may_connect(open, {"a.test", port}, IpAddress::parse(address).value(),
                       address == "9.9.9.9");
  };
  for (const auto address : split("0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 168.63.129.16 "
                                  "169.254.169.254 172.16.0.0 172.31.255.255 192.168.1.1 "
                                  "198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 "
                                  "::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1:: "
                                  "2001::1 fc00::1 fd00:ec2::254 fe80::1 ff02::1",
                                  ' '))
    EXPECT_FALSE(reaches(address)) << address;
  for (const auto address : split("1.1.1.1 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 "
                                  "2606:4700::1 64:ff9b::1.1.1.1 10.9.9.9",
                                  ' '))
    EXPECT_TRUE(reaches(address)) << address;
  EXPECT_FALSE(reaches("10.9.9.9", 22));
  EXPECT_FALSE(reaches("9.9.9.9")) << "the machine's own";
}

TEST(Proxies, AreBypassedForTheListedNames) {
  for (const char* list : {"*", "a.test", "x, .test", "*.TEST", "a.test:443"})
    EXPECT_TRUE(bypasses_proxy(list, {"a.test", 443})) << list;
  for (const char* list : {"", ",", ".", "st", "b.a.test", "a.test:80"})
    EXPECT_FALSE(bypasses_proxy(list, {"a.test", 443})) << list;
}

TEST(Dns, AnswersOnlyAWholePlainQuestion) {
  const std::string query = "id\1\0\0\1\0\0\0\0\0\0\1A\4test\0\0\1\0\1"s;
  const dns::Question question = dns::parse_question(query).value();
  EXPECT_EQ(question.name, "a.test");
  EXPECT_EQ(to_hex(dns::address_reply(question, 0x01020304)),
            "6964858000010001000000000141047465737400"
            "00010001"
            "c00c00010001000000000004"
            "01020304");
  EXPECT_FALSE(dns::parse_question(dns::no_such_name(question)));
  for (size_t size = 0; size < query.size(); ++size)
    EXPECT_FALSE(dns::parse_question(query.substr(0, size))) << size;
  EXPECT_TRUE(rc::check([&](size_t at, char byte) {
    std::string changed = query;
    changed[at % changed.size()] = byte;
    const auto parsed = dns::parse_question(changed);
    if (!parsed) return;
    RC_ASSERT(printable(parsed->name) == parsed->name && parsed->asked.size() <= changed.size());
  }));
}

TEST(Zones, DenyOnlyWhatWouldOtherwiseHappen) {
  using enum Place::Holds;
  const auto zones = zones_of(
      boundary_of(
          R"(mounts = [{source = "a", target = "/m/ro"}, {source = "b", target = "/rw", mode = "rw", protect = ["etc/conf"], hide = ["keys"]}])")
          .mounts);
  const std::vector<std::tuple<Act, std::string, Place::Holds, std::string>> rows{
      {Act::write_or_create, "/m/ro/x", nothing, "/m/ro/x"},
      {Act::write, "/m/ro/x", nothing, ""},
      {Act::write, "/m/ro/pipe", other, ""},
      {Act::make_folder, "/m/ro/d", folder, ""},
      {Act::create, "/m/ro/d/x", no_parent, ""},
      {Act::remove, "/m/ro/x", nothing, ""},
      {Act::read_or_create, "/m/ro/x", file, ""},
      {Act::write, "/m/rot", file, ""},
      {Act::move_away, "/m", folder, "no denial"},
      {Act::write, "/rw/etc/other", file, ""},
      {Act::replace, "/rw/etc/conf", file, "/rw/etc/conf"},
      {Act::make_folder, "/rw/etc", nothing, ""},
      {Act::link_to, "/rw/etc/conf", file, "no denial"},
      {Act::create, "/rw/etc", nothing, "/rw/etc/conf"},
      {Act::move_away, "/rw/etc", folder, "/rw/etc/conf"},
      {Act::read, "/rw/etc/conf", file, ""},
      {Act::read, "/rw/keys", folder, "/rw/keys"},
      {Act::read, "/rw/keys", nothing, ""},
      {Act::make_folder, "/rw/keys", folder, ""}};
  for (const auto& [act, path, holds, want] : rows) {
    Place place{path, holds};
    place.existing = place.exists() ? path.size() : path.rfind('/');
    const auto refusal = judge(zones, act, place);
    EXPECT_EQ(!refusal                   ? ""
              : refusal->zone != nullptr ? refusal->target
                                         : "no denial",
              want)
        << path;
  }
}

TEST(Quiet, MatchesHostsAndPaths) {
  const Quiet quiet = boundary_of(
                          "boundary.quiet = ['**/__pycache__/**', '/ref/*.lock', "
                          "'.git/index.lock', 'Stats.test', '*.pyc', 'a.test:22']")
                          .quiet;
  for (const char* path : {"/a/__pycache__", "/a/b/__pycache__/c.pyc", "/ref/.a.lock",
                           "/a/.git/index.lock", "/a/b.pyc"})
    EXPECT_TRUE(quiet.covers_path(path)) << path;
  for (const char* path : {"/a/__pycache__x", "/ref/d/a.lock", "/x/ref/a.lock", "/a.test"})
    EXPECT_FALSE(quiet.covers_path(path)) << path;
  EXPECT_TRUE(quiet.covers_place({"stats.test", 9}));
  EXPECT_FALSE(quiet.covers_place({"a.test", 80}));
}

TEST(Denials, AreResolvedOnlyByAnApprovalOfTheirTarget) {
  using enum DenialKind;
  const std::vector<std::tuple<DenialKind, std::string, std::string, bool>> rows{
      {network, "a.test", "a.test:22", true},
      {network, "a.test:443", "a.test", true},
      {network, "a.test:22", "a.test", false},
      {network, "a.test:22", "a.test:23", false},
      {network, "b.a.test", "a.test", false},
      {network, "[2001:db8::1]:443", "2001:db8::1", true},
      {path, "/m/a/b", "/m/a/", true},
      {path, "/m/ab", "/m/a", false},
      {path, "/m", "/m/a", false}};
  for (const auto& [kind, target, approved, want] : rows) {
    Denials denials;
    denials.add({kind, target}, 1);
    denials.resolve(kind, approved);
    EXPECT_EQ(denials.blocks(), !want) << target << " " << approved;
    denials.add({kind, target}, 1);
    EXPECT_TRUE(denials.blocks());
  }
}

TEST(BoundaryKeys, NameTheLineTheCauseAndTheFix) {
  const std::string mount = "[[mounts]]\nsource = 'a'\ntarget = '/a'\n";
  const std::string inject = "[[network.inject]]\nhost = 'a.test'\n";
  for (const auto& [text, want] : std::vector<std::pair<std::string, std::string>>{
           {"[mounts]", "two brackets"},
           {"\n[[mounts]]\nsource = 'a'", ":2: mounts: the entry has no 'target'"},
           {mount + mount, ":4: mounts: two mounts overlap"},
           {mount + "protcet = []", "did you mean 'mounts.protect'"},
           {mount + "hide = '.env'", "expected a list"},
           {mount + "hide = ['*.pem']", "no patterns"},
           {mount + "hide = ['../a']", "within the mount"},
           {"[[mounts]]\nsource = '~/a'", "not expanded"},
           {"network.allow = ['https://a.test']", R"(write "a.test")"},
           {"network.hosts.a.test = '10.0.0.1'", "name in quotes"},
           {"network.hosts.a = '10.0.0.1:5'", "belong in `allow`"},
           {inject, "has no 'header'"},
           {inject + "header = 'Host'", "where a request goes"},
           {inject + "value = '${secrets:a}'", "${secret:NAME}"},
           {inject + R"(value = "a\r\nb: c")", "line break"},
           {"[[network.inject]]\nhost = '*'", "any host"},
           {"boundary.quiet = ['a b']", "a path has a slash"}}) {
    EXPECT_THAT(outcome(parse_environment({"/work/env.toml", text})),
                testing::AllOf(HasSubstr("invalid_environment"), HasSubstr(want)))
        << text;
  }
}

TEST(Sealing, OpensOnlyWithItsKeyItsLabelAndItsBytes) {
  const std::string key = random_bytes(kSealingKeyBytes);
  const std::string sealed = seal(key, "value", "name");
  EXPECT_EQ(unseal(key, sealed, "name"), "value");
  EXPECT_NE(seal(key, "value", "name"), sealed);
  EXPECT_FALSE(unseal(key, sealed, "other"));
  EXPECT_FALSE(unseal(random_bytes(kSealingKeyBytes), sealed, "name"));
  for (size_t at = 0; at < sealed.size(); ++at) {
    std::string changed = sealed;
    changed[at] ^= 1;
    EXPECT_FALSE(unseal(key, changed, "name")) << at;
  }
}

TEST(Echoes, AreOverwrittenHoweverTheyAreCut) {
  const std::array secrets{"sk-12345"s};
  const std::string stream = "a sk-12345 sk-1234 sk-12";
  for (size_t cut = 0; cut <= stream.size(); ++cut) {
    EchoFilter filter(std::make_shared<Echoes>(secrets));
    std::string passed = filter.pass(stream.substr(0, cut));
    passed += filter.pass(stream.substr(cut));
    EXPECT_THAT(passed + filter.release(), testing::MatchesRegex(R"(a ...\*{5} sk-1234 sk-12)"));
  }
}

}  // namespace
}  // namespace carrel
