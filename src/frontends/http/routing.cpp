#include "frontends/http/routing.h"

#include <algorithm>

#include "lib/async/log.h"
#include "lib/base/text.h"

namespace carrel::frontends::http {
namespace {

constexpr Metric kRequests{"carrel_http_requests_total", "HTTP requests, by route and status."};
constexpr Metric kRequestTime{"carrel_http_request_seconds",
                              "Time to serve an HTTP request that has an end of its own."};

}  // namespace

std::string_view path_in(const net::Head& head) {
  return std::string_view(head.target).substr(0, head.target.find('?'));
}

std::string_view query_in(const net::Head& head) {
  return std::string_view(head.target)
      .substr(std::min(path_in(head).size() + 1, head.target.size()));
}

std::optional<Captures> match(std::string_view pattern, std::string_view path) {
  Captures captures;
  if (pattern == path && path == "/") return captures;
  for (const std::string_view part : split(pattern, '/')) {
    if (!path.starts_with('/')) return std::nullopt;
    path.remove_prefix(1);
    const bool takes_rest = part.ends_with("...}");
    const std::string_view segment = path.substr(0, takes_rest ? path.size() : path.find('/'));
    path.remove_prefix(segment.size());
    if (!part.starts_with('{')) {
      if (segment != part) return std::nullopt;
      continue;
    }
    if (segment.empty() && !takes_rest) return std::nullopt;
    captures[part.substr(1, part.size() - (takes_rest ? 5 : 2))] = segment;
  }
  return path.empty() ? std::optional(captures) : std::nullopt;
}

std::unexpected<Error> bad_escape() {
  return fail(Code::invalid_request, "the URL has a % that two hex digits do not follow",
              "write a % itself as %25");
}

Result<Arguments> read_query(Parameters parameters, std::string_view text) {
  const auto items = net::parse_query(text);
  if (!items) return bad_escape();
  json::object given;
  for (const net::QueryItem& item : *items) {
    const std::string& name = item.name;
    const std::string value = item.value.value_or("");
    if (given.contains(name))
      return fail(Code::invalid_request, concat("the query has ", quote(name), " twice"),
                  "give it once");
    json::value& slot = given[name] = value;
    const auto parameter = std::ranges::find(parameters, name, &Parameter::name);
    const auto type = parameter != parameters.end() ? parameter->type : Parameter::Type::string;
    if (const auto number = parse_unsigned(value); number && type == Parameter::Type::integer)
      slot = *number;
    if (type == Parameter::Type::boolean && (value == "true" || value == "false"))
      slot = value == "true";
  }
  return Arguments::check("the query", parameters, std::move(given));
}

void record_request(const Exchange& exchange, std::string_view operation, const Result<>& outcome,
                    Clock::duration taken) {
  // 499 is the conventional status to log for a client that left before its response.
  const bool left = !outcome && exchange.cancellation.cancelled() && !exchange.interruption();
  const int status = left && exchange.response.status() >= 400 ? 499 : exchange.response.status();
  Metrics& metrics = exchange.services().metrics;
  metrics.count(kRequests, concat("route=\"", operation, "\",status=\"", status, "\""));
  if (!exchange.is_lasting && status != 101)
    metrics.observe(kRequestTime, concat("route=\"", operation, "\""), taken);
  if (outcome && (operation == "health" || operation == "readiness" || operation == "metrics"))
    return;
  Details details;
  details.add("route", operation)
      .add("status", status)
      .add("microseconds", taken / std::chrono::microseconds(1));
  if (const auto& who = exchange.authority) {
    details.add("tenant", who->scope.tenant).append(asked_by(*who));
    if (exchange.path.contains("id")) details.add("conversation", exchange.id().substr(0, 200));
  }
  if (!outcome)
    details.add("error", code_name(exchange.interruption().value_or(outcome.error()).code));
  if (!outcome && status >= 500) details.add("reason", outcome.error().message);
  log_info("request", details);
}

}  // namespace carrel::frontends::http
