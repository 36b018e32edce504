#include <idn2.h>

#include <algorithm>
#include <memory>

#include "lib/address/ip_address.h"
#include "lib/base/text.h"
#include "model/policy/network.h"

namespace carrel {
namespace {

constexpr std::string_view kHostForms =
    R"(write "example.com", "*.example.com", "example.com:5432" or "*")";

std::unexpected<Error> not_a_host(std::string_view text, std::string_view hint = kHostForms) {
  return fail(Code::invalid_request, concat(quote(text), " is not a host"), std::string(hint));
}

std::optional<std::string> ascii_name(std::string_view given) {
  if (has_control_character(given) || !is_utf8(given)) return std::nullopt;
  std::string name = lower_case(given);
  if (std::ranges::any_of(name, [](char letter) { return (letter & 0x80) != 0; })) {
    char* converted = nullptr;
    if (::idn2_to_ascii_8z(name.c_str(), &converted, IDN2_NONTRANSITIONAL) != IDN2_OK)
      return std::nullopt;
    name = std::unique_ptr<char, void (*)(void*)>(converted, ::idn2_free).get();
  }
  if (name.ends_with('.')) name.pop_back();
  const auto labels = split(name, '.');
  if (labels.empty() || name.size() > 253 || join(labels, ".") != name ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos ||
      std::ranges::any_of(labels, [](std::string_view label) { return label.size() > 63; })) {
    return std::nullopt;
  }
  // Resolvers treat names such as 127.1 and 0x7f000001 as IP addresses, so such names are refused.
  if (parse_unsigned(labels.back()) || labels.back().starts_with("0x")) return std::nullopt;
  return name;
}

std::unexpected<Error> url_for_host(std::string_view text) {
  const size_t scheme = text.find("://");
  std::string_view host = text.substr(scheme == std::string_view::npos ? 0 : scheme + 3);
  host = host.substr(0, host.find_first_of("/?#"));
  host = host.substr(host.rfind('@') + 1);
  if (scheme == std::string_view::npos && IpAddress::parse(host))
    return not_a_host(text, "name each address by itself; there are no ranges");
  if (host.starts_with("git:"))
    return fail(Code::invalid_request, "a preset starts with @", "write @git:HOST/REPOSITORY");
  if (host.contains(' '))
    return fail(Code::invalid_request, "an entry takes one method",
                "give each by itself, as in: GET example.com/api/**");
  // The error does not quote the URL, because it may hold a password.
  return fail(Code::invalid_request, "a URL stands where a host belongs",
              concat("write ", json_string(host), ", or for a part of it ",
                     json_string(concat("GET ", host, "/PATH/**"))));
}

}  // namespace

Result<HostRule> parse_host_rule(std::string_view text) {
  text = trim(text);
  if (text.find_first_of("/@") != std::string_view::npos) return url_for_host(text);
  HostRule rule;
  std::string_view host = text;
  if (const size_t colon = text.rfind(':');
      colon != std::string_view::npos && !text.ends_with(']') && !IpAddress::parse(text)) {
    CARREL_TRY(rule.port, parse_port(text.substr(colon + 1)));
    host = text.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (const auto address = IpAddress::parse(host)) {
    rule.host = address->text();
  } else if (host == "*") {
    rule.host = host;
  } else {
    const size_t wildcard = host.starts_with("*.") ? 2 : 0;
    const auto name = ascii_name(host.substr(wildcard));
    if (!name)
      return not_a_host(text, text.contains(',') ? "give each host by itself" : kHostForms);
    rule.host = concat(host.substr(0, wildcard), *name);
  }
  return rule;
}

Result<HostRule> parse_allowed_host(std::string_view text) {
  CARREL_TRY(HostRule rule, parse_host_rule(text));
  const auto address = IpAddress::parse(rule.host);
  if (rule.port != 0 || (rule.host != "localhost" && !(address && address->is_local())))
    return rule;
  return fail(Code::invalid_request,
              concat(quote(text), " needs a port, since the sandbox has a loopback of its own"),
              R"(write "localhost:8080" to lead that one port to the machine that runs Carrel)");
}

}  // namespace carrel
