#include "frontends/e2b/terms.h"
#include <algorithm>
#include "lib/base/quantity.h"
#include "lib/base/text.h"

namespace carrel::frontends::e2b {
namespace {

using Type = Parameter::Type;

constexpr size_t kLargestMetadata = size_t{64} << 10U;
constexpr size_t kLargestVariables = size_t{1} << 20U;

constexpr Parameter kInternet{"allow_internet_access", Type::boolean, false,
                              "false denies every address"};

constexpr auto kNewSandbox = std::to_array<Parameter>({
    {"templateID", Type::string, true, "name `base`, an environment, an image or a snapshot"},
    kTimeout,
    {"metadata", Type::string_map, false, "write each value as a string"},
    {"envVars", Type::string_map, false, "write each value as a string"},
    kInternet,
    {"autoPause", Type::boolean},
    {"autoPauseMemory", Type::boolean},
    {"autoResume", Type::object},
    {"network", Type::object},
    {"secure", Type::boolean},
    {"volumeMounts", Type::any},
    {"iam", Type::any},
    {"mcp", Type::any},
});

// A network update takes the first six fields, and a new sandbox takes all but the first.
constexpr auto kNetwork = std::to_array<Parameter>({
    kInternet,
    {"allowOut", Type::string_list},
    {"denyOut", Type::string_list},
    {"rules", Type::object},
    {"dnsServers", Type::string_list},
    {"egressProxy", Type::any},
    {"allowPublicTraffic", Type::boolean},
    {"maskRequestHost", Type::string},
    {"httpsPorts", Type::any},
});

bool asks_for(const Arguments& given, std::string_view name) {
  const json::value value = given.value(name);
  return !value.is_null() && !(value.is_array() && value.get_array().empty());
}

bool is_off(const Arguments& given, std::string_view name) {
  return given.has(name) && !given.flag(name);
}

Result<std::vector<NamedText>> read_pairs(const Arguments& body, std::string_view field,
                                          size_t limit) {
  std::vector<NamedText> pairs;
  size_t size = 0;
  for (auto& [name, value] : body.pairs(field)) {
    size += name.size() + value.size() + 32;
    pairs.push_back({std::move(name), std::move(value)});
  }
  if (size <= limit) return pairs;
  return fail(Code::too_large, concat(quote(field), " is over the limit of ", format_size(limit)),
              "put large content in a file");
}

Result<> read_header_rules(std::string_view host, const json::value& rules, Narrowing& narrowing) {
  constexpr std::array kRule{Parameter{"transform", Type::object}};
  constexpr std::array kTransform{Parameter{"headers", Type::string_map}};
  CARREL_TRY(const HostRule rule, parse_host_rule(host));
  if (!rules.is_array())
    return fail(Code::invalid_request, concat("the rules for ", quote(host), " must be an array"),
                R"(write [{"transform": {"headers": {"NAME": "VALUE"}}}])");
  for (const json::value& each : rules.get_array()) {
    CARREL_TRY(const Arguments given, Arguments::check("a rule", kRule, each));
    CARREL_TRY(const Arguments transform,
               Arguments::check("a transform", kTransform, given.value("transform")));
    for (const auto& [name, value] : transform.pairs("headers")) {
      if (value.contains("${e2b."))
        return not_offered("E2B's secrets or identity tokens in headers", "give the value itself");
      narrowing.inject.push_back({rule, name, value, true});
    }
  }
  return {};
}

Result<> read_lifecycle(const Arguments& body, Booking& booking) {
  constexpr std::array kAutoResume{Parameter{"enabled", Type::boolean}};
  CARREL_TRY(const Arguments resume,
             Arguments::check("autoResume", kAutoResume, body.value("autoResume")));
  booking.resumes_on_use = resume.flag("enabled");
  const bool keeps_processes = !is_off(body, "autoPauseMemory");
  if (body.flag("autoPause"))
    booking.at_end = keeps_processes ? Booking::AtEnd::pause : Booking::AtEnd::stop;
  if (booking.resumes_on_use && booking.at_end != Booking::AtEnd::pause)
    return fail(Code::invalid_request, "autoResume needs a pause that keeps the processes",
                "set autoPause, and leave out autoPauseMemory");
  if (!keeps_processes && !body.flag("autoPause"))
    return fail(Code::invalid_request, "autoPauseMemory needs autoPause",
                "set that, or leave both out");
  return {};
}

}  // namespace

Parameters new_sandbox_fields() { return kNewSandbox; }
Parameters network_fields() { return Parameters(kNetwork).first(6); }

Result<int64_t> read_term_ms(const Arguments& body, uint64_t usual_seconds) {
  const uint64_t seconds = body.number("timeout", usual_seconds);
  if (seconds > 0) return static_cast<int64_t>(seconds * 1000);
  return fail(Code::invalid_request, "a timeout of 0 would end the sandbox at once",
              "give one of a second or more");
}

Result<Narrowing> read_narrowing(const Arguments& network, const Arguments& body) {
  if (asks_for(network, "egressProxy"))
    return not_offered("egressProxy", "the operator can give the daemon a proxy, with https_proxy");
  if (asks_for(network, "dnsServers"))
    return not_offered("dnsServers",
                       "the daemon looks names up; `hosts` under [network] can lead one elsewhere");
  Narrowing narrowing{network.list("denyOut"), network.list("allowOut")};
  narrowing.needs_network = body.flag(kInternet.name);
  if (is_off(body, kInternet.name) && std::ranges::count(narrowing.shut, kEveryAddress) == 0)
    narrowing.shut.emplace_back(kEveryAddress);
  if (narrowing.shut.empty() && !narrowing.spared.empty()) {
    return fail(Code::invalid_request,
                "allowOut makes exceptions from denyOut, and so does nothing without it",
                concat("to allow only those, add denyOut: [\"", kEveryAddress, "\"]"));
  }
  if (const json::value rules = network.value("rules"); rules.is_object()) {
    for (const auto& [host, each] : rules.get_object())
      CARREL_CHECK(read_header_rules(host, each, narrowing));
  }
  return narrowing;
}

Result<Booking> read_terms(const Arguments& body, uint64_t usual_seconds) {
  if (asks_for(body, "mcp"))
    return not_offered("the MCP gateway option",
                       "declare servers under [tools.mcp] in the sandbox's environment");
  if (asks_for(body, "volumeMounts"))
    return not_offered("volumes", "use [[mounts]] in the sandbox's environment");
  if (asks_for(body, "iam"))
    return not_offered("identity tokens (iam)",
                       "use [[network.inject]] in the sandbox's environment");
  if (is_off(body, "secure"))
    return not_offered("sandboxes without an access token", "leave out `secure`");
  CARREL_TRY(const Arguments network,
             Arguments::check("network", Parameters(kNetwork).subspan(1), body.value("network")));
  if (asks_for(network, "httpsPorts"))
    return not_offered("httpsPorts", "serve plain HTTP inside the sandbox");

  Booking booking{.template_name = body.text("templateID"),
                  .has_public_ports = !is_off(network, "allowPublicTraffic"),
                  .host_mask = network.text("maskRequestHost")};
  if (booking.host_mask.size() > 300 || has_control_character(booking.host_mask) ||
      booking.host_mask.find_first_of(" /@") != std::string::npos)
    return fail(Code::invalid_request, "maskRequestHost is not a host",
                "write one such as localhost:${PORT}");
  CARREL_TRY(booking.term_ms, read_term_ms(body, usual_seconds));
  CARREL_CHECK(read_lifecycle(body, booking));
  CARREL_TRY(booking.narrowing, read_narrowing(network, body));
  CARREL_TRY(booking.metadata, read_pairs(body, "metadata", kLargestMetadata));
  CARREL_TRY(booking.variables, read_pairs(body, "envVars", kLargestVariables));
  for (const auto& [name, value] : booking.variables) CARREL_CHECK(check_variable(name, value));
  return booking;
}

}  // namespace carrel::frontends::e2b
