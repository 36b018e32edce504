#include "model/policy/narrowing.h"
#include <algorithm>
#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr size_t kMostNarrowingRules = 1024;
constexpr size_t kLongestInjectedValue = 8192;

// Whether `outer` matches every host that `inner` matches.
bool includes(const HostRule& outer, const HostRule& inner) {
  if (!inner.is_pattern()) return outer.covers_host(inner.host);
  return outer.is_pattern() && inner.host.ends_with(std::string_view(outer.host).substr(1));
}

std::optional<HostRule> common_part(const HostRule& allowed, const HostRule& spared) {
  if (spared.port != 0 && !allows(std::array{HostRule{"any", allowed.port}}, {"any", spared.port}))
    return std::nullopt;
  const uint16_t port = std::max(allowed.port, spared.port);
  if (includes(allowed, spared)) return HostRule{spared.host, port, allowed.is_partial};
  if (includes(spared, allowed)) return HostRule{allowed.host, port, allowed.is_partial};
  return std::nullopt;
}

bool reaches_into(const Network& network, const IpRange& range) {
  const auto is_inside = [&](const std::string& host) {
    const auto address = IpAddress::parse(host);
    return address && range.contains(*address);
  };
  const auto leads_there = [&](const HostRule& rule) {
    return is_inside(rule.host) || (rule.host == "*" && range.first.is_public());
  };
  return std::ranges::any_of(network.allow, leads_there) ||
         std::ranges::any_of(network.hosts, [&](const auto& each) {
           return is_inside(each.second) && allows_lookup(network.allow, each.first);
         });
}

std::unexpected<Error> would_widen(std::string_view place) {
  return fail(Code::forbidden,
              concat("the sandbox's environment does not allow ", quote(place),
                     ", and a request can only narrow its network"),
              "an admin can add it to `allow` under [network] in the environment");
}

Result<> check_reachable(const HostRule& wanted, const Network& network) {
  const auto has_it = [&](const HostRule& rule) {
    return includes(rule, wanted) && common_part(rule, wanted);
  };
  return std::ranges::any_of(network.allow, has_it) ? Result<>() : would_widen(wanted.text());
}

Result<> check_own_injection(const Injection& injection, const Network& network) {
  CARREL_CHECK(check_injected_header(injection.header));
  if (has_control_character(injection.value) || injection.value.size() > kLongestInjectedValue) {
    return fail(Code::invalid_request,
                concat("the value for the header ", quote(injection.header),
                       " has a control character, or is over the limit of 8 KiB"),
                "give one line of text");
  }
  const auto clashes = [&](const Injection& other) {
    return lower_case(other.header) == lower_case(injection.header) &&
           (includes(other.host, injection.host) || includes(injection.host, other.host));
  };
  if (std::ranges::none_of(network.inject, clashes))
    return check_reachable(injection.host, network);
  return fail(Code::forbidden,
              concat("the sandbox's environment sets the header ", quote(injection.header), " for ",
                     quote(injection.host.text()), " itself"),
              "leave that rule out");
}

}  // namespace

Result<> check_narrowing(const Narrowing& narrowing, const Network& network) {
  if (narrowing.shut.size() + narrowing.spared.size() + narrowing.inject.size() >
      kMostNarrowingRules)
    return fail(Code::too_large,
                concat("a sandbox takes at most ", kMostNarrowingRules, " network rules"),
                "use ranges and patterns");
  if (network.keeping == Network::Enforcement::open) {
    if (narrowing.shut.empty() && narrowing.inject.empty()) return {};
    return fail(Code::unenforceable,
                "the sandbox's environment has an open network, which its provider cannot narrow",
                "leave the rules out, or use another environment");
  }
  if (narrowing.needs_network && network.allow.empty()) return would_widen("*");
  for (const std::string& text : narrowing.shut) {
    if (!IpRange::parse(text))
      return fail(Code::invalid_request,
                  concat(quote(text), " is no address or range, and cannot be denied"),
                  concat("to keep only some names, deny ", kEveryAddress, " and allow those"));
  }
  for (const std::string& text : narrowing.spared) {
    if (const auto range = IpRange::parse(text)) {
      if (!range->is_everything() && !reaches_into(network, *range)) return would_widen(text);
      if (range->is_everything()) CARREL_CHECK(check_reachable({"*"}, network));
      continue;
    }
    CARREL_TRY(const HostRule rule, parse_host_rule(text));
    CARREL_CHECK(check_reachable(rule, network));
  }
  for (const Injection& each : narrowing.inject) CARREL_CHECK(check_own_injection(each, network));
  return {};
}

Network narrowed(Network network, const Narrowing& narrowing) {
  // The narrowing's headers go first. The last value for a header wins, so the environment's do.
  network.inject.insert(network.inject.begin(), narrowing.inject.begin(), narrowing.inject.end());
  if (narrowing.shut.empty()) return network;
  network.is_narrowed = true;
  network.allowed_by_environment = network.allow;
  for (const std::string& text : narrowing.shut) {
    if (const auto range = IpRange::parse(text)) network.shut.push_back(*range);
  }
  for (const std::string& text : narrowing.spared) {
    if (const auto range = IpRange::parse(text)) {
      network.spared_ranges.push_back(*range);
    } else if (const auto rule = parse_host_rule(text)) {
      network.spared_hosts.push_back(*rule);
    }
  }
  if (!network.spared_ranges.empty() || std::ranges::none_of(network.shut, &IpRange::is_everything))
    return network;
  // Every address is shut and only host names are spared, so the allow list alone can decide. Other
  // names then need not even be looked up.
  network.shut.clear();
  network.allow.clear();
  for (const HostRule& allowed : network.allowed_by_environment) {
    for (const HostRule& spared : network.spared_hosts) {
      if (const auto common = common_part(allowed, spared)) network.allow.push_back(*common);
    }
  }
  return network;
}

}  // namespace carrel
