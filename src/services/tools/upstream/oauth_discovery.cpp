#include "services/tools/upstream/oauth_discovery.h"

#include "lib/base/text.h"
#include "model/text/excerpt.h"

namespace carrel::tools {
namespace {

constexpr size_t kLargestMetadata = size_t{1} << 20U;

std::string without_final_slash(std::string_view text) {
  return std::string(text.substr(0, text.find_last_not_of('/') + 1));
}

std::string path_in(const WebUrl& url) {
  return without_final_slash(url.target.substr(0, url.target.find('?')));
}

// A server elsewhere must not send the user's code in the clear, or to a port of this machine.
Result<WebUrl> check_oauth_url(const std::string& text, const WebUrl& server) {
  Result<WebUrl> url = parse_web_url(text);
  if (url && (is_loopback(url->host) ? !server.tls || is_loopback(server.host)
                                     : url->tls || (!server.tls && url->host == server.host)))
    return url;
  return fail(Code::tool_unavailable,
              concat("the server names ", quote(text),
                     " for signing in, which is not an https URL on another machine"));
}

Task<json::object> first_document(HttpClient* http_client, std::vector<std::string> urls,
                                  bool is_untrusted, Cancellation* cancellation) {
  for (const std::string& url : urls) {
    const WebRequest request{.url = url, .is_untrusted = is_untrusted};
    Result<json::object> found = co_await fetch_object(http_client, request, cancellation);
    if (found) co_return std::move(*found);
  }
  co_return json::object();
}

Task<Result<std::string>> challenge_of(HttpClient* http_client, const ToolServer* server,
                                       Cancellation* cancellation) {
  for (const char* method : {"POST", "GET"}) {
    const WebRequest request{
        method,
        server->endpoint.url,
        {{"accept", "application/json, text/event-stream"}, {"content-type", "application/json"}},
        method[0] == 'P' ? R"({"jsonrpc":"2.0","id":0,"method":"ping"})" : "",
        server->is_imported};
    CARREL_CO_TRY(const auto response, co_await http_client->send(request, cancellation));
    if (response->status() == 401)
      co_return std::string(response->head().header("www-authenticate"));
  }
  co_return "";
}

}  // namespace

std::string challenge_parameter(std::string_view challenge, std::string_view name) {
  const std::string lower = " " + lower_case(challenge);
  const size_t at =
      std::min(lower.find(concat(" ", name, "=")), lower.find(concat(",", name, "=")));
  if (at == std::string::npos) return "";
  const std::string_view value = challenge.substr(at + name.size() + 1);
  return std::string(value.starts_with('"') ? value.substr(1, value.find('"', 1) - 1)
                                            : value.substr(0, value.find_first_of(", ")));
}

Task<Result<json::object>> fetch_object(HttpClient* http_client, WebRequest request,
                                        Cancellation* cancellation) {
  request.headers.emplace_back("accept", "application/json");
  CARREL_CO_TRY(const auto response, co_await http_client->send(request, cancellation));
  CARREL_CO_TRY(const std::string body, co_await response->read_all(kLargestMetadata));
  json::value said = parse_json(body, "").value_or(nullptr);
  const std::string error = text_at(said.if_object(), "error");
  if (response->status() / 100 == 2 && said.is_object() && error.empty())
    co_return std::move(said.get_object());
  co_return fail(
      response->status() >= 500 || response->status() == 429 ? Code::tool_unavailable
                                                             : Code::unauthenticated,
      concat(quote(request.url), " answered with status ", response->status(),
             error.empty() ? "" : ": ",
             printable(excerpt(
                 trim(concat(error, " ", text_at(said.if_object(), "error_description"))), 300))));
}

Task<Result<AuthorizationServer>> discover_authorization(HttpClient* http_client,
                                                         const ToolServer* server,
                                                         Cancellation* cancellation) {
  CARREL_CO_TRY(const WebUrl url, parse_web_url(server->endpoint.url));
  CARREL_CO_TRY(const std::string challenge,
                co_await challenge_of(http_client, server, cancellation));
  const std::string about = origin_of(url) + "/.well-known/oauth-protected-resource";
  std::vector<std::string> places{about + path_in(url), about};
  if (const std::string named = challenge_parameter(challenge, "resource_metadata");
      !named.empty()) {
    CARREL_CO_CHECK(check_oauth_url(named, url));
    places.insert(places.begin(), named);
  }
  const json::object resource =
      co_await first_document(http_client, places, server->is_imported, cancellation);
  AuthorizationServer found{.resource = text_at(&resource, "resource"),
                            .scope = challenge_parameter(challenge, "scope")};
  if (found.resource.empty()) found.resource = origin_of(url) + path_in(url);
  if (found.scope.empty()) found.scope = join(texts_at(&resource, "scopes_supported"), " ");
  // Otherwise this server could have the user fetch it a token for another.
  const Result<WebUrl> claimed = parse_web_url(found.resource);
  if (!claimed || origin_of(*claimed) != origin_of(url) ||
      !(path_in(url) + "/").starts_with(path_in(*claimed) + "/"))
    co_return fail(Code::tool_unavailable,
                   concat("the server's metadata is for another one, ", quote(found.resource)),
                   "check its url");
  const std::vector<std::string> issuers = texts_at(&resource, "authorization_servers");
  CARREL_CO_TRY(const WebUrl issuer,
                check_oauth_url(issuers.empty() ? origin_of(url) : issuers.front(), url));
  const std::string origin = origin_of(issuer);
  places = {concat(origin, "/.well-known/oauth-authorization-server", path_in(issuer)),
            concat(origin, "/.well-known/openid-configuration", path_in(issuer)),
            concat(origin, path_in(issuer), "/.well-known/openid-configuration")};
  const json::object metadata =
      co_await first_document(http_client, places, server->is_imported, cancellation);
  if (metadata.empty() && challenge.empty())
    co_return fail(
        Code::invalid_request,
        concat("the server ", quote(server->key), " does not offer to sign in with OAuth"),
        "give it a key in its `headers`, if it needs one");
  // The protocol's first version with OAuth has these paths for a server without metadata.
  const auto endpoint = [&](std::string_view key, const char* usual) {
    return metadata.empty() ? origin + usual : text_at(&metadata, key);
  };
  found.issuer = text_at(&metadata, "issuer");
  found.authorization_url = endpoint("authorization_endpoint", "/authorize");
  found.token_url = endpoint("token_endpoint", "/token");
  found.registration_url = endpoint("registration_endpoint", "/register");
  CARREL_CO_CHECK(check_oauth_url(found.authorization_url, url));
  CARREL_CO_CHECK(check_oauth_url(found.token_url, url));
  if (!found.registration_url.empty())
    CARREL_CO_CHECK(check_oauth_url(found.registration_url, url));
  const std::vector<std::string> methods =
      texts_at(&metadata, "token_endpoint_auth_methods_supported");
  found.wants_basic = std::ranges::count(methods, "client_secret_post") == 0;
  co_return found;
}

}  // namespace carrel::tools
