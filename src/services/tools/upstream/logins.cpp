#include "services/tools/upstream/logins.h"

#include "lib/async/time_limit.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"

namespace carrel::tools {
namespace {

constexpr std::string_view kManageLogins = "sign in to an MCP server";
constexpr auto kTimeForOauthRequests = std::chrono::seconds(30);
constexpr auto kTimeToSignIn = std::chrono::minutes(15);
constexpr int64_t kRenewalMarginMs = 30'000;
// A claim outlasts its request, and ends by itself if its node dies.
constexpr int64_t kClaimMs = 35'000;
constexpr auto kPauseForOtherNode = std::chrono::milliseconds(100);

// The URL alone would let a repository's .mcp.json use the login of a declared server, under a key
// that tools.ask does not cover. The dot hides the name from `carrel secret ls`.
std::string login_name(const ToolServer& server) {
  return ".login-" + digest_of(concat(server.is_imported ? "imported " : "declared ", server.key,
                                      " ", server.endpoint.url));
}

std::string form_text(std::span<const std::pair<std::string, std::string>> form) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : form) {
    if (!value.empty()) pairs.push_back(concat(name, "=", net::percent_encode(value)));
  }
  return join(pairs, "&");
}

std::string query_parameter(std::string_view query, std::string_view name) {
  for (const net::QueryItem& item :
       net::parse_query(query).value_or(std::vector<net::QueryItem>())) {
    if (item.name == name && item.value) return *item.value;
  }
  return "";
}

}  // namespace

json::object Logins::stored_login(const std::string& name) {
  const json::value stored = parse_json(secrets_.find_own(name).value_or(""), "").value_or(nullptr);
  if (!stored.is_object()) return {};
  // A call that is under way may still have the token before this one.
  std::vector<Mask>& masks = masks_[name];
  if (const Mask mask(text_at(stored.if_object(), "access_token"));
      std::ranges::count(masks, mask) == 0)
    masks.push_back(mask);
  if (masks.size() > 2) masks.erase(masks.begin());
  return stored.get_object();
}

Task<Result<>> Logins::register_client(Pending* pending, const AuthorizationServer* authority,
                                       Cancellation* cancellation) {
  const ToolServer& server = pending->server;
  pending->login["client_id"] = server.client_id;
  CARREL_CO_TRY(pending->login["client_secret"],
                secrets_.expand_text(server.client_secret, "tools.mcp." + server.key));
  if (!server.client_id.empty()) co_return Result<>();
  if (authority->registration_url.empty())
    co_return fail(Code::invalid_request,
                   concat("the authorization server of ", quote(server.key),
                          " does not register clients by itself"),
                   "register one there, with the redirect http://127.0.0.1/callback, and give the "
                   "server its client_id and client_secret");
  const json::object client{{"client_name", "Carrel"},
                            {"redirect_uris", array_of({pending->redirect})},
                            {"grant_types", array_of({"authorization_code", "refresh_token"})},
                            {"response_types", array_of({"code"})},
                            {"token_endpoint_auth_method", "none"},
                            {"application_type", "native"}};
  const WebRequest request{"POST",
                           authority->registration_url,
                           {{"content-type", "application/json"}},
                           json_text(client),
                           server.is_imported};
  CARREL_CO_TRY(const json::object registered,
                co_await fetch_object(&http_client_, request, cancellation));
  for (const char* key : {"client_id", "client_secret"})
    pending->login[key] = text_at(&registered, key);
  if (const std::string method = text_at(&registered, "token_endpoint_auth_method");
      method.starts_with("client_secret"))
    pending->login["wants_basic"] = method == "client_secret_basic";
  co_return Result<>();
}

Task<Result<std::string>> Logins::begin(const Authority* who, ToolServer server,
                                        std::string redirect) {
  CARREL_CO_CHECK(require_admin(*who, kManageLogins));
  const TimeLimit limit(loop_, kTimeForOauthRequests, nullptr);
  CARREL_CO_TRY(const AuthorizationServer authority,
                co_await discover_authorization(&http_client_, &server, limit.get()));
  Pending pending{server,
                  {{"token_url", authority.token_url},
                   {"resource", authority.resource},
                   {"wants_basic", authority.wants_basic},
                   {"is_imported", server.is_imported}},
                  std::move(redirect),
                  to_base64_url(random_bytes(32)),
                  authority.issuer,
                  Clock::now() + kTimeToSignIn};
  CARREL_CO_CHECK(co_await register_client(&pending, &authority, limit.get()));
  Sha256 challenge;
  challenge.add(pending.verifier);
  const std::string state = to_base64_url(random_bytes(16));
  const Form query{
      {"response_type", "code"},          {"client_id", text_at(&pending.login, "client_id")},
      {"redirect_uri", pending.redirect}, {"code_challenge", to_base64_url(challenge.bytes())},
      {"code_challenge_method", "S256"},  {"state", state},
      {"resource", authority.resource},   {"scope", authority.scope}};
  std::erase_if(pending_, [](const auto& each) { return Clock::now() > each.second.until; });
  pending_[state] = std::move(pending);
  co_return concat(authority.authorization_url,
                   authority.authorization_url.contains('?') ? "&" : "?", form_text(query));
}

Task<Result<>> Logins::finish(const Authority* who, std::string query) {
  CARREL_CO_CHECK(require_admin(*who, kManageLogins));
  const auto entry = pending_.extract(query_parameter(query, "state"));
  const std::string issuer = query_parameter(query, "iss");
  if (!entry || Clock::now() > entry.mapped().until ||
      (!issuer.empty() && !entry.mapped().issuer.empty() && issuer != entry.mapped().issuer))
    co_return fail(Code::invalid_request, "the answer is not to a sign-in that is under way",
                   "run the command again, and open its new address");
  const Pending& pending = entry.mapped();
  if (query_parameter(query, "code").empty())
    co_return fail(Code::unauthenticated,
                   concat("the sign-in was refused: ",
                          quote(trim(concat(query_parameter(query, "error"), " ",
                                            query_parameter(query, "error_description"))))),
                   "nothing was stored");
  const Form form{{"grant_type", "authorization_code"},
                  {"code", query_parameter(query, "code")},
                  {"redirect_uri", pending.redirect},
                  {"code_verifier", pending.verifier}};
  CARREL_CO_CHECK(co_await fetch_tokens(login_name(pending.server), pending.login, form));
  co_return Result<>();
}

Task<Result<>> Logins::remove(const Authority* who, ToolServer server) {
  CARREL_CO_CHECK(require_admin(*who, kManageLogins));
  const std::string name = login_name(server);
  const KeyedMutex::Lock lock = co_await renewing_.lock(name);
  if (stored_login(name).empty())
    co_return fail(Code::not_found, concat("there is no login to the server ", quote(server.key)));
  co_return co_await secrets_.forget(name);
}

Task<Result<std::string>> Logins::fetch_tokens(std::string name, json::object login, Form form) {
  WebRequest request{"POST",
                     text_at(&login, "token_url"),
                     {{"content-type", "application/x-www-form-urlencoded"}},
                     "",
                     flag_at(&login, "is_imported")};
  const std::string id = text_at(&login, "client_id");
  const std::string secret = text_at(&login, "client_secret");
  if (!secret.empty() && flag_at(&login, "wants_basic")) {
    request.headers.emplace_back(
        "authorization",
        "Basic " + to_base64(concat(net::percent_encode(id), ":", net::percent_encode(secret))));
  } else {
    form.insert(form.end(), {{"client_id", id}, {"client_secret", secret}});
  }
  form.emplace_back("resource", text_at(&login, "resource"));
  request.body = form_text(form);
  // No caller can cancel this, since the new refresh token would be lost.
  const TimeLimit limit(loop_, kTimeForOauthRequests, nullptr);
  CARREL_CO_TRY(const json::object tokens,
                co_await fetch_object(&http_client_, request, limit.get()));
  const std::string token = text_at(&tokens, "access_token");
  if (token.empty() || has_control_character(token))
    co_return fail(Code::tool_unavailable, "the authorization server gave no token");
  login["access_token"] = token;
  if (const json::string* next = string_at(&tokens, "refresh_token"))
    login["refresh_token"] = *next;
  const auto lifetime_ms =
      static_cast<int64_t>(std::min<uint64_t>(count_at(&tokens, "expires_in"), UINT32_MAX)) * 1000;
  login["renew_ms"] = lifetime_ms == 0 ? 0
                                       : unix_milliseconds() + lifetime_ms -
                                             std::min(kRenewalMarginMs, lifetime_ms / 2);
  CARREL_CO_CHECK(co_await secrets_.keep(name, json_text(login)));
  stored_login(name);
  co_return token;
}

Task<Result<bool>> Logins::claim_renewal(std::string name, json::object login) {
  if (!secrets_.is_shared()) co_return true;
  if (std::cmp_greater(unix_milliseconds(), count_at(&login, "claimed_until_ms"))) {
    login["claimed_until_ms"] = unix_milliseconds() + kClaimMs;
    CARREL_CO_TRY(
        const bool is_claimed,
        co_await secrets_.replace(name, secrets_.find_own(name).value_or(""), json_text(login)));
    if (is_claimed) co_return true;
  }
  co_await loop_.sleep(kPauseForOtherNode);
  CARREL_CO_CHECK(co_await secrets_.open());
  co_return false;
}

Task<Result<std::string>> Logins::token_for(const ToolServer* server, std::string rejected) {
  const std::string name = login_name(*server);
  if (stored_login(name).empty()) co_return "";
  const KeyedMutex::Lock lock = co_await renewing_.lock(name);
  json::object login;
  std::string token;
  for (bool is_claimed = false; !is_claimed;) {
    login = stored_login(name);
    token = text_at(&login, "access_token");
    const bool is_due = count_at(&login, "renew_ms") != 0 &&
                        std::cmp_greater(unix_milliseconds(), count_at(&login, "renew_ms"));
    if ((!is_due && token != rejected) || text_at(&login, "refresh_token").empty()) co_return token;
    CARREL_CO_TRY(is_claimed, co_await claim_renewal(name, login));
  }
  const std::string claimed = secrets_.find_own(name).value_or("");
  login.erase("claimed_until_ms");
  const Form form{{"grant_type", "refresh_token"},
                  {"refresh_token", text_at(&login, "refresh_token")}};
  const Result<std::string> renewed = co_await fetch_tokens(name, login, form);
  if (!renewed && secrets_.is_shared())
    std::ignore = co_await secrets_.replace(name, claimed, json_text(login));
  // The server's own refusal of the old token says what to do.
  co_return renewed || (token == rejected && renewed.error().code != Code::unauthenticated)
      ? renewed
      : token;
}

}  // namespace carrel::tools
