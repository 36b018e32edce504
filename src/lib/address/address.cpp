#include "lib/address/address.h"

#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr auto kNone = std::string_view::npos;

std::optional<Address> parse_address(std::string_view text, std::optional<uint64_t> default_port) {
  const size_t colon = text.ends_with(']') ? kNone : text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const auto port = colon == kNone ? default_port : parse_unsigned(text.substr(colon + 1));
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (!port || *port > UINT16_MAX || has_control_character(host) ||
      host.find_first_of(bracketed ? "/ @[]?#" : ":/ @[]?#") != kNone) {
    return std::nullopt;
  }
  return Address{lower_case(host), static_cast<uint16_t>(*port)};
}

}  // namespace

std::string Address::text() const {
  return host.contains(':') ? concat("[", host, "]:", port) : concat(host, ":", port);
}

Result<Address> parse_listen_address(std::string_view text) {
  auto address =
      parse_address(parse_unsigned(text) ? concat(":", text) : std::string(text), std::nullopt);
  if (!address) {
    return fail(Code::invalid_request, concat(quote(text), " is not an address to listen on"),
                "write HOST:PORT, such as 127.0.0.1:8080, 0.0.0.0:8080 or [::1]:0");
  }
  if (address->host.empty()) address->host = "127.0.0.1";
  return *address;
}

Result<ServerUrl> parse_server_url(std::string_view text) {
  const size_t scheme_end = text.find("://");
  const std::string scheme = lower_case(text.substr(0, scheme_end));
  const std::string_view rest = scheme_end == kNone ? "" : text.substr(scheme_end + 3);
  const size_t slash = std::min(rest.find('/'), rest.size());
  const auto address = parse_address(rest.substr(0, slash), usual_port(scheme == "https"));
  std::string_view prefix = rest.substr(slash);
  if ((scheme != "http" && scheme != "https") || !address || address->host.empty() ||
      prefix.contains(' ') || has_control_character(prefix)) {
    // The message does not quote the URL, which may hold a password.
    return fail(Code::invalid_request,
                "the server's address is not a URL of the form http[s]://HOST[:PORT]",
                "use what `carrel serve --listen` printed, and put the token in CARREL_TOKEN");
  }
  while (prefix.ends_with('/')) prefix.remove_suffix(1);
  return ServerUrl{*address, scheme == "https", std::string(prefix)};
}

Result<WebUrl> parse_web_url(std::string_view text) {
  const size_t scheme_end = std::min(text.find("://"), text.size());
  const size_t host_end = std::min(text.find_first_of("/?", scheme_end + 3), text.size());
  const auto server = parse_server_url(text.substr(0, host_end));
  const std::string_view target = text.substr(host_end);
  if (!server || target.find_first_of(" #") != kNone || has_control_character(target)) {
    // The message does not quote the URL, which may hold a password.
    return fail(Code::invalid_request, "it is not a URL of the form http[s]://HOST[:PORT][/PATH]",
                "write a space as %20, and put a login in a header");
  }
  return WebUrl{*server, server->tls, concat(target.starts_with('/') ? "" : "/", target)};
}

Result<uint16_t> parse_port(std::string_view text) {
  const uint64_t port = parse_unsigned(text).value_or(0);
  if (port >= 1 && port <= UINT16_MAX) return static_cast<uint16_t>(port);
  return fail(Code::invalid_request, concat(quote(text), " is not a port"),
              "give a whole number from 1 to 65535");
}

bool is_loopback(std::string_view host) {
  return host == "localhost" || host == "::1" ||
         (host.starts_with("127.") && split(host, '.').size() == 4 &&
          host.find_first_not_of("0123456789.") == kNone);
}

}  // namespace carrel
