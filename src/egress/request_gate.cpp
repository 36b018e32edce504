#include "egress/request_gate.h"

#include "egress/secret_filter.h"
#include "lib/base/masking.h"
#include "lib/base/text.h"
#include "model/policy/allow_entries.h"
#include "model/policy/presets.h"

namespace carrel {
namespace {

// With these, many servers take a request for one with another method, path or host.
constexpr std::string_view kOverrides =
    "x-http-method-override x-http-method x-method-override x-original-url x-rewrite-url "
    "x-forwarded-host forwarded";

}  // namespace

std::unexpected<HttpRefusal> RequestGate::failure(int status, Error error) const {
  carried_.report_failure(error);
  return std::unexpected(HttpRefusal{status, std::move(error)});
}

std::unexpected<HttpRefusal> RequestGate::denial(int status, Denial denied) const {
  Error error{Code::forbidden, concat("the sandbox's boundary denies ", printable(denied.target)),
              denied.remedy};
  carried_.deny(std::move(denied));
  return std::unexpected(HttpRefusal{status, std::move(error)});
}

RequestGate::Verdict RequestGate::check_names(const Network& network, net::Head& head) const {
  const Address& place = carried_.place;
  const bool is_read = reads_requests(network, place);
  const auto hosts = std::ranges::count(head.headers, "host", &net::Headers::value_type::first);
  if (hosts == 0)
    head.set("host",
             place.port == usual_port(carried_.ends.inside->has_tls()) && !place.host.contains(':')
                 ? place.host
                 : place.text());
  const Result<HostRule> host = parse_host_rule(head.header("host"));
  // A request to a proxy has its host in its target.
  const bool has_path =
      head.method != "CONNECT" && (head.target.starts_with('/') || head.target == "*");
  const Result<WebUrl> url =
      parse_web_url(head.method == "CONNECT" ? "https://" + head.target : head.target);
  if (hosts > 1 || !host || host->is_pattern() || (!has_path && !url))
    return failure(
        400, {Code::invalid_request, "the request does not name one host", "send one Host header"});
  std::vector<Address> names{{host->host, !has_path                    ? url->port
                                          : is_read && host->port != 0 ? host->port
                                                                       : place.port}};
  if (!has_path) names.push_back({url->host, url->port});
  for (const Address& named : names) {
    if (!may_name(network, place, named))
      return denial(is_read ? 421 : 403, name_denial(carried_, named));
  }
  if (!is_read || has_path) return {};
  return failure(421, {Code::forbidden,
                       concat(place.text(), " has rules or headers, so it is not used as a proxy"),
                       "send the path alone"});
}

RequestGate::Verdict RequestGate::check_rules(const Boundary& boundary, const net::Head& head,
                                              const std::string& path) const {
  std::vector<std::pair<std::string, std::string>> requests{{head.method, path}};
  // Git would otherwise fail for want of a login, before it had sent what the rules deny.
  if (constexpr std::string_view kRefs = "info/refs";
      path.ends_with(kRefs) && head.target.ends_with("?service=git-receive-pack"))
    requests.emplace_back("POST",
                          concat(path.substr(0, path.size() - kRefs.size()), "git-receive-pack"));
  for (const auto& [method, asked] : requests) {
    if (!allows_request(boundary.network, carried_.place, method, asked))
      return denial(403, request_denial(boundary, carried_.place, method, asked));
  }
  return {};
}

Task<RequestGate::Verdict> RequestGate::add_header(const Injection* injection, net::Head* head,
                                                   std::string path,
                                                   std::vector<std::string>* secrets) {
  const Address& place = carried_.place;
  const bool is_in_path = injection->header == kPathToken;
  const std::optional<std::string> target =
      is_in_path ? with_path_token(head->target, injection->value) : std::nullopt;
  const bool is_for_it = injection->requests.matches(head->method, path) && (target || !is_in_path);
  std::ranges::copy(injection->secrets, std::back_inserter(*secrets));
  Result<std::string> value = carried_.context.secrets().expand(*injection, secrets);
  // E2B's headers have their values written out, and do not say which of them are secret.
  if (const std::string& text = injection->value;
      injection->is_literal && injection->preset.empty() &&
      (lower_case(injection->header) == "authorization" ||
       is_unguessable(text.substr(text.rfind(' ') + 1))))
    std::ranges::copy(secrets_in_authorization(text), std::back_inserter(*secrets));
  if (!injection->git_url.empty()) {
    const std::string url = injection->git_url + (path.contains(".git/") ? ".git" : "");
    value = co_await carried_.context.git_logins().authorization_for(url, is_for_it, secrets);
  }
  if (!is_for_it) co_return Verdict();
  if (!value) co_return failure(502, value.error());
  if (value->empty()) {
    carried_.remark(
        concat("git has no stored login for ", injection->git_url,
               ", so none was sent; fetch or push once on the host, with a credential helper"));
    co_return Verdict();
  }
  if (head->method == "TRACE" || head->method == "TRACK" ||
      head->method != upper_case(head->method))
    co_return failure(
        421, {Code::forbidden, concat(printable(head->method), " could send the credential back"),
              "use another method"});
  if (!carried_.ends.inside->has_tls() && !injection->may_go_in_clear()) {
    carried_.remark(concat(is_in_path ? "" : "the header ", injection->header,
                           " was not added to a request to ", place.text(),
                           " without TLS; use https",
                           injection->preset.empty() && place.port != kHttpsPort
                               ? concat(", or give the header host = ", json_string(place.text()))
                               : ""));
    co_return Verdict();
  }
  // A program could otherwise choose to send it in the clear to a port that is meant for TLS.
  if (!carried_.ends.inside->has_tls() && place.port != kHttpPort && !carried_.is_near)
    co_return failure(
        421, {Code::forbidden,
              concat("the credential for ", place.text(), " would cross the network unencrypted"),
              "use https"});
  if (target) head->target = *target;
  if (!target) head->set(injection->header, std::move(*value));
  co_return Verdict();
}

Task<RequestGate::Admission> RequestGate::admit(net::Head* head, bool has_body) {
  const std::shared_ptr<const Boundary> boundary = carried_.boundary();
  const Network& network = boundary->network;
  if (const Verdict named = check_names(network, *head); !named)
    co_return std::unexpected(named.error());
  const bool is_read = reads_requests(network, carried_.place);
  net::drop_hop_headers(*head, !is_read);
  if (!is_read) co_return std::make_unique<net::ResponseFilter>();

  const std::vector<const Injection*> injections = injections_for(network, carried_.place);
  const auto has_paths = [](const Injection* each) {
    return !each->requests.paths.empty() || each->header == kPathToken;
  };
  RequestPath path{"/", head->target};
  const bool has_rules = !rules_for(network, carried_.place).empty();
  if (has_rules || std::ranges::any_of(injections, has_paths)) {
    Result<RequestPath> parsed = parse_request_path(head->target);
    if (!parsed) co_return failure(400, parsed.error());
    path = std::move(*parsed);
  }
  if (const Verdict ruled = check_rules(*boundary, *head, path.normal); !ruled)
    co_return std::unexpected(ruled.error());
  head->target = path.target;
  head->headers = net::without(std::move(head->headers), kOverrides);
  if (has_body) head->headers = net::without(std::move(head->headers), "upgrade");
  // A server that ignores such a body would read it as another request.
  if (has_body && head->method != "POST" && head->method != "PUT" && head->method != "PATCH")
    head->keep_alive = false;

  std::vector<std::string> secrets;
  for (const Injection* each : injections) {
    // A tenant's header must not get past the environment's rules either.
    if (has_rules && each->is_literal &&
        std::ranges::count(split(kOverrides, ' '), lower_case(each->header)) > 0)
      continue;
    const Verdict added = co_await add_header(each, head, path.normal, &secrets);
    if (!added) co_return std::unexpected(added.error());
  }
  for (std::string& each : secrets) {
    if (std::ranges::count(secrets_, each) > 0) continue;
    secrets_.push_back(std::move(each));
    echoes_.reset();
  }
  if (!echoes_) echoes_ = std::make_shared<Echoes>(secrets_);
  std::unique_ptr<LoginWatch> filter = echoes_->empty()
                                           ? std::make_unique<LoginWatch>()
                                           : std::make_unique<SecretFilter>(echoes_, *head);
  filter->on_refused = [this, boundary] { explain_refused_login(boundary->network); };
  co_return filter;
}

void RequestGate::explain_refused_login(const Network& network) const {
  const std::string presets = entry_for(network, carried_.place);
  if (!is_preset(presets)) return;
  const bool is_git = presets.contains("@git:");
  if (is_git) carried_.context.git_logins().expire();
  carried_.remark(
      concat(carried_.place.text(),
             " answered 401, so your login is missing or wrong; do not log in inside the sandbox: ",
             is_git ? "make `git ls-remote` work on the host, with a credential helper"
             : presets == "@github"
                 ? "allow @git:HOST/REPOSITORY, which adds it"
                 : concat(presets,
                          " adds it to downloads, from your own settings on the host; after "
                          "changing a variable that they name, run `carrel stop`")));
}

}  // namespace carrel
