#include "model/policy/allow_entries.h"

#include <set>
#include "lib/base/text.h"
#include "model/policy/presets.h"

namespace carrel {
namespace {

std::string without_usual_port(const Address& place) {
  return HostRule().allows_port(place.port) && !is_loopback(place.host) && !place.host.contains(':')
             ? place.host
             : place.text();
}

}  // namespace

bool names_requests(std::string_view text) {
  text = trim(text);
  const size_t space = text.find(' ');
  return space != std::string_view::npos && text.find('/') > space && text.contains('/') &&
         parse_method(text.substr(0, space));
}

Result<RequestRule> parse_allowed_requests(std::string_view text) {
  text = trim(text);
  RequestRule rule;
  CARREL_TRY(rule.requests.methods.emplace_back(), parse_method(text.substr(0, text.find(' '))));
  const std::string_view rest = trim(text.substr(text.find(' ')));
  if (rest.substr(0, rest.find('/') + 2).ends_with("://"))
    return fail(Code::invalid_request, "a URL stands where a host and a path belong",
                "leave out the scheme, as in: GET example.com/api/**");
  CARREL_TRY(rule.host, parse_allowed_host(rest.substr(0, rest.find('/'))));
  CARREL_TRY(rule.requests.paths.emplace_back(), parse_path_glob(rest.substr(rest.find('/'))));
  return rule;
}

std::string request_target(std::string_view method, const Address& place, std::string_view path) {
  return concat(method, " ", without_usual_port(place), path);
}

Result<std::string> add_allowed(Network& network, std::string_view entry) {
  if (is_preset(trim(entry))) {
    CARREL_TRY(std::string name, parse_preset(entry));
    add_preset(network, name);
    return name;
  }
  if (names_requests(entry)) {
    CARREL_TRY(const RequestRule rule, parse_allowed_requests(entry));
    network.add_rule(rule);
    return concat(rule.requests.methods.front(), " ", rule.host.text(),
                  rule.requests.paths.front());
  }
  CARREL_TRY(const HostRule host, parse_allowed_host(entry));
  return network.allow.emplace_back(host).text();
}

Result<std::string> parse_allow_entry(std::string_view entry) {
  Network unused;
  return add_allowed(unused, entry);
}

std::vector<std::string> allow_entries(const Network& network) {
  std::vector<std::string> entries = network.presets;
  for (const HostRule& host : network.allow) {
    if (!host.is_partial) entries.push_back(host.text());
  }
  const auto or_else = [](const std::vector<std::string>& items, const char* all) {
    return items.empty() ? std::vector<std::string>{all} : items;
  };
  for (const RequestRule& rule : network.rules) {
    if (!rule.preset.empty()) continue;
    for (const std::string& path : or_else(rule.requests.paths, "/**"))
      entries.push_back(
          concat(join(or_else(rule.requests.methods, "*"), ","), " ", rule.host.text(), path));
  }
  return entries;
}

std::string entry_for(const Network& network, const Address& place) {
  std::set<std::string> entries;
  for (const RequestRule* rule : rules_for(network, place))
    entries.insert(rule->preset.empty() ? without_usual_port(place) : rule->preset);
  if (entries.empty()) entries.insert(without_usual_port(place));
  if (std::ranges::count(network.known_hosts, known_host_name(place), &KnownHost::name) > 0)
    entries.emplace(kSshAgentPreset);
  return join(std::vector(entries.begin(), entries.end()), " ");
}

std::string known_host_name(const Address& place) {
  return place.port == 22 ? place.host : concat("[", place.host, "]:", place.port);
}

}  // namespace carrel
