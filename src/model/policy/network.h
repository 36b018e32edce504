#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "lib/address/address.h"
#include "lib/address/ip_address.h"
#include "lib/base/result.h"
#include "model/policy/request_pattern.h"

namespace carrel {

// A host name, pattern or address, with an optional port.
struct HostRule {
  // A name in lower-case ASCII without a final dot, "*.NAME", "*", or an address.
  std::string host;
  // Zero if none was given.
  uint16_t port = 0;
  // In `allow`: it is there only for the requests of a RequestRule.
  bool is_partial = false;
  bool operator==(const HostRule&) const = default;
  CARREL_FIELDS(host, port)

  std::string text() const;
  bool is_pattern() const { return host.starts_with('*'); }
  bool covers_host(std::string_view name) const;
  // A rule without a port covers every port.
  bool covers(const Address& place) const;
  // The ports that the rule allows: its own port, or 80 and 443 if it has none.
  std::vector<uint16_t> ports() const {
    return port != 0 ? std::vector{port} : std::vector{kHttpPort, kHttpsPort};
  }
  bool allows_port(uint16_t wanted) const { return std::ranges::count(ports(), wanted) > 0; }
};

// Defined in host_names.cpp, the only file that needs libidn2.
Result<HostRule> parse_host_rule(std::string_view text);
Result<HostRule> parse_allowed_host(std::string_view text);

bool allows(std::span<const HostRule> allow, const Address& place);
bool allows_lookup(std::span<const HostRule> allow, std::string_view name);

// A header that the daemon adds to a sandbox's HTTP requests to a host.
struct Injection {
  HostRule host;
  std::string header;
  // May hold ${secret:NAME} references, which are expanded unless `is_literal`.
  std::string value;
  bool is_literal = false;
  RequestPattern requests;
  // The preset that it comes from, if any. A literal value of one is a secret.
  std::string preset;
  // Further forms of that secret, which a host must not give back either.
  std::vector<std::string> secrets;
  // If set, the value is the login that the user's credential helper has for this repository.
  std::string git_url;
  bool needs_tls = false;
  bool operator==(const Injection&) const = default;

  // Only a port that is named, and is not 443, may get the header without TLS.
  bool may_go_in_clear() const { return !needs_tls && host.port != 0 && host.port != kHttpsPort; }
};

// HTTP requests that a host may be sent.
struct RequestRule {
  HostRule host;
  RequestPattern requests;
  // One of [[network.rules]] holds even if the whole host is allowed. Any other only adds.
  bool restricts = false;
  std::string preset;
  bool operator==(const RequestRule&) const = default;
};

// A registry that the user's own settings name.
struct Mirror {
  std::string preset;
  // Without a login.
  std::string url;
  // Empty for the main one. Otherwise npm's scope, pip's "extra", the name of a registry of
  // Cargo's, what Maven mirrors, or apt's whole line.
  std::string role;
  bool operator==(const Mirror&) const = default;
};

// A key of the user's known_hosts, for an allowed host.
struct KnownHost {
  // As in that file: NAME, or [NAME]:PORT.
  std::string name;
  std::string type;
  // In base64.
  std::string key;
  bool operator==(const KnownHost&) const = default;
};

Result<> check_injected_header(std::string_view name);

// A sandbox's network rules: the settings of [network], and any narrowing.
struct Network {
  std::vector<HostRule> allow;
  // Maps a host name to the address or name that the daemon connects to instead.
  std::map<std::string, std::string> hosts;
  std::vector<Injection> inject;
  std::vector<RequestRule> rules;
  // Such as "@npm". What they stand for is in `allow` and `rules` too.
  std::vector<std::string> presets;
  // These two come from the host's files, and are set only where a sandbox or an admin needs them.
  std::vector<Mirror> mirrors;
  std::vector<KnownHost> known_hosts;
  // If false, an open network is accepted from a provider that cannot enforce the rules.
  bool enforce = true;
  // How the environment's provider enforces the network, given `enforce`. Only `by_rules` records
  // denials.
  enum class Enforcement : uint8_t { by_rules, shut, open };
  Enforcement keeping = Enforcement::by_rules;
  bool observes_denials() const { return keeping == Enforcement::by_rules; }

  // The fields below come from a Narrowing. An address in `shut` is denied, unless the address or
  // its host is spared.
  std::vector<IpRange> shut;
  std::vector<IpRange> spared_ranges;
  std::vector<HostRule> spared_hosts;
  std::vector<HostRule> allowed_by_environment;
  bool is_narrowed = false;

  bool operator==(const Network&) const = default;

  // Whether the daemon may end a program's TLS, which must then trust its authority.
  bool ends_tls() const { return !inject.empty() || !rules.empty(); }
  void add_rule(RequestRule rule);
};

// The rules of which a request to `place` must match one. Empty if any request may go there.
std::vector<const RequestRule*> rules_for(const Network& network, const Address& place);
std::vector<const Injection*> injections_for(const Network& network, const Address& place);
// Whether each request to `place` is read, inside TLS too.
bool reads_requests(const Network& network, const Address& place);
bool allows_request(const Network& network, const Address& place, std::string_view method,
                    std::string_view path);
// Whether two names, or addresses, are of one host.
bool is_same_host(std::string_view one, std::string_view other);
// Whether a TLS hello or a request may name `named` on a connection to `place`. Another name is
// fine if it is allowed, and neither host's rules would be passed by.
bool may_name(const Network& network, const Address& place, const Address& named);

// Returns one sentence for each setting that is risky or has no effect.
std::vector<std::string> network_warnings(const Network& network);

// Whether an allowed place may be reached at an address that the system's resolver gave for it.
// `is_own` says that the address is one of this machine's, which count as private.
bool may_connect(const Network& network, const Address& place, const IpAddress& address,
                 bool is_own);

// Whether a narrowing denies `place` at `address`. If only a proxy can resolve the name, `address`
// is nullopt, and the result is whether the place could be denied.
bool is_shut(const Network& network, const Address& place, const std::optional<IpAddress>& address);

// Whether the list in NO_PROXY names the host.
bool bypasses_proxy(std::string_view no_proxy, const Address& place);

}  // namespace carrel
