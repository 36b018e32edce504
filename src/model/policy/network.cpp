#include "model/policy/network.h"

#include <algorithm>

#include "lib/address/ip_address.h"
#include "lib/base/text.h"
#include "model/policy/presets.h"

namespace carrel {

std::string HostRule::text() const { return port == 0 ? host : Address{host, port}.text(); }

bool HostRule::covers_host(std::string_view name) const {
  if (!is_pattern()) return name == host;
  if (const auto address = IpAddress::parse(name)) return host == "*" && address->is_public();
  return name != "localhost" && name.size() >= host.size() &&
         name.ends_with(std::string_view(host).substr(1));
}

bool HostRule::covers(const Address& place) const {
  return (port == 0 || port == place.port) && covers_host(place.host);
}

bool allows(std::span<const HostRule> allow, const Address& place) {
  return std::ranges::any_of(allow, [&](const HostRule& rule) {
    return rule.covers(place) && rule.allows_port(place.port);
  });
}

bool allows_lookup(std::span<const HostRule> allow, std::string_view name) {
  return std::ranges::any_of(allow, [&](const HostRule& rule) { return rule.covers_host(name); });
}

void Network::add_rule(RequestRule rule) {
  HostRule partial = rule.host;
  partial.is_partial = true;
  if (std::ranges::count(allow, partial) == 0) allow.push_back(std::move(partial));
  if (std::ranges::count(rules, rule) == 0) rules.push_back(std::move(rule));
}

std::vector<const RequestRule*> rules_for(const Network& network, const Address& place) {
  std::vector<const RequestRule*> found;
  for (const RequestRule& rule : network.rules) {
    if (rule.host.covers(place) ||
        (rule.host.port == place.port && is_same_host(rule.host.host, place.host)))
      found.push_back(&rule);
  }
  const auto allows_all = [&](const HostRule& rule) {
    return !rule.is_partial && allows({&rule, 1}, place);
  };
  if (std::ranges::none_of(found, &RequestRule::restricts) &&
      std::ranges::any_of(network.allow, allows_all))
    found.clear();
  return found;
}

std::vector<const Injection*> injections_for(const Network& network, const Address& place) {
  std::vector<const Injection*> found;
  for (const Injection& each : network.inject) {
    if (each.host.covers(place)) found.push_back(&each);
  }
  return found;
}

bool reads_requests(const Network& network, const Address& place) {
  return !rules_for(network, place).empty() || !injections_for(network, place).empty();
}

bool allows_request(const Network& network, const Address& place, std::string_view method,
                    std::string_view path) {
  const std::vector<const RequestRule*> rules = rules_for(network, place);
  return rules.empty() || std::ranges::any_of(rules, [&](const RequestRule* rule) {
           return rule->requests.matches(method, path);
         });
}

bool is_same_host(std::string_view one, std::string_view other) {
  return one == other || (is_loopback(one) && is_loopback(other));
}

bool may_name(const Network& network, const Address& place, const Address& named) {
  if (is_same_host(place.host, named.host) && place.port == named.port) return true;
  return allows(network.allow, named) && !reads_requests(network, place) &&
         !reads_requests(network, named);
}

Result<> check_injected_header(std::string_view name) {
  const std::string lower = lower_case(name);
  if (lower.empty() ||
      lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") != std::string::npos) {
    return fail(Code::invalid_request, concat(quote(name), " is not a header's name"),
                R"(give the name alone, as in header = "Authorization")");
  }
  if (std::ranges::count(split("host content-length transfer-encoding connection upgrade", ' '),
                         lower) == 0)
    return {};
  return fail(Code::invalid_request,
              concat(quote(name), " says where a request goes, or where it ends"),
              "inject a header that carries a credential");
}

std::vector<std::string> network_warnings(const Network& network) {
  if (network.keeping == Network::Enforcement::open)
    return {concat("the network is open, so the sandbox can send all that it can read to anyone",
                   network.allow.empty() ? "" : "; `allow` has no effect")};
  constexpr std::string_view kUsualMethods = "GET HEAD POST PUT PATCH DELETE OPTIONS";
  std::vector<std::string> warnings;
  for (const HostRule& rule : network.allow) {
    const auto address = IpAddress::parse(rule.host);
    if (rule.is_pattern() && std::ranges::count(rule.host, '.') < 2)
      warnings.push_back(
          concat(quote(rule.text()), " lets the sandbox send all that it can read to anyone"));
    if (rule.host == "localhost" || (address && !address->is_public()))
      warnings.push_back(concat(
          quote(rule.text()),
          " is on this machine or its private network, where services may trust any caller"));
  }
  for (const HostRule& rule : network.allow) {
    if (parse_preset("@" + rule.host))
      warnings.push_back(
          concat(quote(rule.host), " is taken as a host; the preset is @", rule.host));
  }
  for (const RequestRule& rule : network.rules) {
    for (const std::string& method : rule.requests.methods) {
      if (!concat(" ", kUsualMethods, " ").contains(concat(" ", method, " ")))
        warnings.push_back(concat(quote(method), " is none of the usual methods: ", kUsualMethods));
    }
    for (const std::string& path : rule.requests.paths) {
      if (path.contains("/:") || path.contains("/{"))
        warnings.push_back(concat(quote(path), " matches only itself; * stands for any segment"));
    }
  }
  for (const auto& [name, address] : network.hosts) {
    if (!allows_lookup(network.allow, name))
      warnings.push_back(concat(quote(name), " is in `hosts` but not in `allow`, so it is denied"));
  }
  for (const Injection& each : network.inject) {
    if (!each.preset.empty()) continue;
    const std::string about = concat("the header ", each.header, " for ", quote(each.host.text()));
    const auto is_for_it = [&](const HostRule& rule) {
      return rule.covers_host(each.host.host) || each.host.covers_host(rule.host);
    };
    if (std::ranges::none_of(network.allow, is_for_it))
      warnings.push_back(about + " is for a host that is not in `allow`");
    if (each.host.port == kHttpPort) warnings.push_back(about + " goes unencrypted");
    if (!each.value.contains("${secret:"))
      warnings.push_back(about + " has no ${secret:NAME}, so its value is stored in the clear");
  }
  return warnings;
}

bool may_connect(const Network& network, const Address& place, const IpAddress& address,
                 bool is_own) {
  if ((address.is_public() && !is_own) || (place.host == "localhost" && address.is_local()))
    return true;
  // The user has named such a host, and knows where it is.
  const auto is_there = [&](const std::string& url) {
    const Result<WebUrl> named = parse_web_url(url);
    return named && named->text() == place.text();
  };
  if (std::ranges::any_of(network.mirrors, is_there, &Mirror::url) ||
      std::ranges::any_of(network.inject, is_there, &Injection::git_url))
    return true;
  return std::ranges::any_of(network.allow, [&](const HostRule& rule) {
    return !rule.is_pattern() && allows({&rule, 1}, {address.text(), place.port});
  });
}

bool is_shut(const Network& network, const Address& place,
             const std::optional<IpAddress>& address) {
  const auto covers = [&](const HostRule& rule) { return rule.covers(place); };
  if (network.shut.empty() || std::ranges::any_of(network.spared_hosts, covers)) return false;
  if (!address) return true;
  const auto has_it = [&](const IpRange& range) { return range.contains(*address); };
  return std::ranges::any_of(network.shut, has_it) &&
         std::ranges::none_of(network.spared_ranges, has_it);
}

bool bypasses_proxy(std::string_view no_proxy, const Address& place) {
  return std::ranges::any_of(split(no_proxy, ','), [&](std::string_view given) {
    std::string entry = lower_case(trim(given));
    if (entry == "*") return true;
    entry.erase(0, entry.find_first_not_of("*."));
    return std::ranges::any_of(std::array{place.host, place.text()}, [&](const std::string& name) {
      return !entry.empty() && (name == entry || name.ends_with("." + entry));
    });
  });
}

}  // namespace carrel
