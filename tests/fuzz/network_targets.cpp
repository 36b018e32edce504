// Parsers that decide what a sandbox may send, and what it may see of a secret.
#include "egress/websocket_filter.h"
#include "messages.h"
#include "model/config/registry_settings.h"
#include "model/policy/allow_entries.h"
#include "model/policy/first_bytes.h"
#include "model/policy/presets.h"
#include "model/policy/ssh_agent_rules.h"
#include "target.h"

namespace carrel::fuzz {
namespace {

void check_hellos(std::string_view input) {
  const auto whole = parse_client_hello(input);
  if (is_accepted(whole) && *whole)
    require(protocol_of(input) == Protocol::tls, "a hello is taken for TLS");
  for (const size_t size : {input.size() / 2, input.size() - 1}) {
    const auto early = parse_client_hello(input.substr(0, size));
    require(early ? !*early || (whole && *early == *whole) : !whole,
            "later bytes change no verdict");
  }
  if (input.size() > 2000) return;
  const auto in_one = parse_client_hello(tls_records(input));
  const auto in_many = parse_client_hello(tls_records(input, 3));
  require(!in_one || (in_many && *in_one == *in_many), "many records read as one does");
}

std::vector<std::string> hello_seeds() {
  const std::string message =
      hello_message(name_extension({"a.test"}) + tls_extension(16, counted(2, "\2h2")));
  return {message, tls_records(message), tls_records(message, 7), tls_records(hello_message(""))};
}

void check_first_bytes(std::string_view input) {
  const Protocol whole = protocol_of(input);
  for (size_t size = 0; size < std::min<size_t>(input.size(), 64); ++size) {
    const Protocol early = protocol_of(input.substr(0, size));
    require(early == Protocol::undecided || early == whole, "later bytes change no verdict");
  }
}

std::vector<std::string> first_byte_seeds() {
  return {"\r\nGET / HTTP/1.1\r\nHost: a\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
          "SSH-2.0-OpenSSH_9.2\r\n", "\x80\x2E\1\3\1", tls_records(hello_message(""))};
}

// A target, and on the next line a glob.
void check_request_paths(std::string_view input) {
  const size_t end = std::min(input.find('\n'), input.size());
  const auto glob = parse_path_glob(input.substr(end));
  if (is_accepted(glob))
    require(parse_path_glob(*glob).value_or("") == *glob, "a glob has one spelling");
  const auto path = parse_request_path(input.substr(0, end));
  if (!is_accepted(path)) return;
  const auto again = parse_request_path(path->target);
  require(again && again->normal == path->normal && again->target == path->target,
          "the server is sent the path that the rules saw");
  std::string plain = percent_decoded(path->target.substr(0, path->target.find('?')));
  std::ranges::replace(plain, '\\', '/');
  require(std::ranges::count(split(plain, '/'), "..") == 0, "no way up is left for the server");
  if (glob && glob->starts_with("/api/") &&
      RequestPattern{{}, {*glob}}.matches("GET", path->normal))
    require(split(plain, '/').at(0) == "api", "a glob matches nothing outside its folder");
  Network network;
  const Address place{"a.test", 443};
  require(add_allowed(network, request_target("GET", place, path->normal)) &&
              allows_request(network, place, "GET", path->normal) &&
              !allows_request(network, place, "GET", path->normal + "/more"),
          "approving a denial allows its request, and nothing beneath it");
}

std::vector<std::string> request_path_seeds() {
  return {"/api/./b/../%7Ec%2fd/*?e=/../f\n/api/**", "//api/%2e%2E/x;y/\n/api/*.tgz/",
          "/web/https://a.test/\n/%2e", "/api/..%5C%252e\n**/\xC3\xA9"};
}

constexpr std::string_view kEchoedSecret = "sk-9fK2mQ7x";

// The input's first byte is the size of the pieces.
void check_websocket(std::string_view input) {
  static const auto echoes = std::make_shared<Echoes>(std::array{std::string(kEchoedSecret)});
  if (input.empty()) return;
  const size_t size = 1 + static_cast<uint8_t>(input.front());
  input.remove_prefix(1);
  const Result<std::string> whole = WebSocketFilter(echoes).pass(input);
  WebSocketFilter filter(echoes);
  std::string passed;
  for (size_t at = 0; at < input.size(); at += size) {
    const Result<std::string> piece = filter.pass(input.substr(at, size));
    if (!is_accepted(piece)) return require(!whole, "pieces fail only if the whole does");
    passed += *piece;
  }
  require(whole && *whole == passed, "pieces read as the whole does");
  const auto messages = websocket_messages(passed);
  require(messages.has_value(), "only whole frames are passed on");
  for (const std::string& message : messages.value_or(std::vector<std::string>()))
    require(!message.contains(kEchoedSecret), "no message holds the secret");
}

std::vector<std::string> websocket_seeds() {
  return {concat("\2", server_frame(0x01, "a sk-9fK"), server_frame(0x89, kEchoedSecret),
                 server_frame(0x80, "2mQ7x b"), server_frame(0x82, std::string(130, 'x')))};
}

// Each request follows its length, and is followed by the agent's reply of one byte.
void check_ssh_agent(std::string_view input) {
  const std::array<std::string, 1> keys{"allowed"};
  SshAgentRules rules;
  std::optional<std::string_view> bound;
  for (ByteReader stream(input); !stream.rest().empty();) {
    const std::string_view request = stream.counted(1);
    const std::string_view reply = stream.bytes(1);
    if (rules.judge(request, keys) != SshAgentRules::Verdict::pass) continue;
    rules.take_reply(reply);
    ByteReader fields(request);
    const uint64_t kind = fields.number(1);
    const std::string_view first = fields.counted(4);
    const std::string_view second = fields.counted(4);
    if (kind == 27) {
      require(first == "session-bind@openssh.com" && !bound, "one binding is the only extension");
      if (second == keys[0] && reply == "\6") bound = fields.counted(4);
    } else if (kind == 13) {
      require(bound && second.starts_with(counted(4, *bound) + big_endian(50, 1)),
              "only a login to an allowed host's session is signed");
    } else {
      require(request == "\x0B", "nothing else passes but listing the keys");
    }
  }
}

std::vector<std::string> ssh_agent_seeds() {
  const std::string signing = counted(1, sign_request(login_data("s"))) + "\x0E";
  return {concat(counted(1, bind_request("allowed", "s")), "\6\1\x0B\x0C", signing),
          concat(counted(1, bind_request("other", "s")), "\6",
                 counted(1, bind_request("allowed", "s", true)), "\6", signing)};
}

// Every file that a package manager reads holds the input.
void check_registries(std::string_view input) {
  const UserSettings settings{
      [&](const std::string& /*path*/) { return std::string(input); },
      [](const std::string& name) { return name == "TOKEN" ? "t0ken" : ""; },
      [](const std::string& /*folder*/) { return std::vector<std::string>{"a.sources"}; }};
  for (const char* preset : {"@npm", "@pypi", "@crates", "@go", "@apt", "@conda", "@maven"}) {
    for (const OwnRegistry& registry : find_registries(preset, settings)) {
      const Result<ServerUrl> url = parse_server_url(registry.mirror.url);
      require(url && !url->host.contains('@') && !url->host.contains('*'),
              "a mirror is at one host, and its address has no login");
      require(registry.login == RegistryLogin() || url->prefix.starts_with(registry.login_path),
              "a login is for its own registry");
      Network network;
      add_mirror(network, registry.mirror);
      for (const RequestRule& rule : network.rules)
        require(!rule.requests.matches("PUT", url->prefix + "/a") &&
                    !rule.requests.matches("POST", "/upload"),
                "a mirror takes no uploads");
    }
  }
}

std::vector<std::string> registry_seeds() {
  return {
      "@a:registry=https://a.test/n/\r\n//a.test/:_authToken=\"${TOKEN}\" ; b\n",
      "[global]\nindex-url: https://me:p%40@a.test/simple\nextra-index-url =\n  http://b.test\n",
      "[registries.a]\nindex = 'sparse+https://a.test/index/'\ntoken = 'b'\n",
      "GOPROXY=https://a.test|direct\nmachine a.test login me password b\n",
      "deb [a=b] http://a.test/ c d\n\nURIs: http://b.test\nSuites: c\nSigned-By: /d\n",
      "channel_alias: https://a.test\nchannels:\n  - 'https://b.test/c'\n",
      ("<!-- a --><mirror><id>a</id><url>https://a.test</url></mirror>"
       "<server><id>a</id><password>&amp;${env.TOKEN}</password></server>")};
}

constexpr auto kNetworkTargets = std::to_array<Target>({
    {"hellos", check_hellos, hello_seeds},
    {"first-bytes", check_first_bytes, first_byte_seeds},
    {"request-paths", check_request_paths, request_path_seeds},
    {"websocket", check_websocket, websocket_seeds},
    {"ssh-agent", check_ssh_agent, ssh_agent_seeds},
    {"registries", check_registries, registry_seeds},
});

}  // namespace

std::span<const Target> network_targets() { return kNetworkTargets; }

}  // namespace carrel::fuzz
