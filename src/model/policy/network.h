#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "lib/address/address.h"
#include "lib/address/ip_address.h"
#include "lib/base/result.h"

namespace carrel {

struct HostRule {
  // A name in lower-case ASCII without a final dot, "*.NAME", "*", or an address.
  std::string host;
  // Zero if none was given.
  uint16_t port = 0;
  bool operator==(const HostRule&) const = default;
  CARREL_FIELDS(host, port)

  std::string text() const;
  bool is_pattern() const { return host.starts_with('*'); }
  bool covers_host(std::string_view name) const;
  // Without a port, any.
  bool covers(const Address& place) const;
  // Those that it would allow: its own, or without one, the web's two.
  std::vector<uint16_t> ports() const {
    return port != 0 ? std::vector{port} : std::vector{kHttpPort, kHttpsPort};
  }
  bool allows_port(uint16_t wanted) const { return std::ranges::count(ports(), wanted) > 0; }
};

// In host_names.cpp, the only file that needs libidn2.
Result<HostRule> parse_host_rule(std::string_view text);
Result<HostRule> parse_allowed_host(std::string_view text);

bool allows(std::span<const HostRule> allow, const Address& place);
bool allows_lookup(std::span<const HostRule> allow, std::string_view name);

struct Injection {
  HostRule host;
  std::string header;
  // With its references to secrets, unless it is literal.
  std::string value;
  bool is_literal = false;
  bool operator==(const Injection&) const = default;
};

Result<> check_injected_header(std::string_view name);

struct Network {
  std::vector<HostRule> allow;
  // From a name to the address, or the name, that the daemon connects to.
  std::map<std::string, std::string> hosts;
  std::vector<Injection> inject;
  // False accepts an open network, from a provider that cannot follow the rules.
  bool enforce = true;
  // What comes of that with the environment's provider. Only Carrel's own rules record denials.
  enum class Enforcement : uint8_t { by_rules, shut, open };
  Enforcement keeping = Enforcement::by_rules;
  bool observes_denials() const { return keeping == Enforcement::by_rules; }

  // These come from a Narrowing. An address that is shut is denied, unless it or its host is
  // spared.
  std::vector<IpRange> shut;
  std::vector<IpRange> spared_ranges;
  std::vector<HostRule> spared_hosts;
  std::vector<HostRule> allowed_by_environment;
  bool is_narrowed = false;

  bool operator==(const Network&) const = default;
};

// Of risky or idle settings, a sentence each.
std::vector<std::string> network_warnings(const Network& network);

// Whether an allowed place may be reached at an address that the system's resolver gave for it.
// The machine's own count as private.
bool may_connect(const Network& network, const Address& place, const IpAddress& address,
                 bool is_own);

// With no address, because only a proxy can find it, whether it could be.
bool is_shut(const Network& network, const Address& place, const std::optional<IpAddress>& address);

// Whether the list in NO_PROXY names the host.
bool bypasses_proxy(std::string_view no_proxy, const Address& place);

}  // namespace carrel
