#pragma once

#include "lib/async/keyed_mutex.h"
#include "services/tools/upstream/oauth_discovery.h"

namespace carrel::tools {

// The OAuth logins to MCP servers. They are sealed like secrets, and are sent only to their server.
class Logins {
 public:
  Logins(Loop& loop, HttpClient& http_client, Secrets& secrets)
      : loop_(loop), http_client_(http_client), secrets_(secrets), renewing_(loop) {}

  // Returns the URL that the user must open. It leads back to `redirect`.
  Task<Result<std::string>> begin(const Authority* who, ToolServer server, std::string redirect);
  // `query` is that of the request to `redirect`.
  Task<Result<>> finish(const Authority* who, std::string query);
  Task<Result<>> remove(const Authority* who, ToolServer server);

  // The access token, or an empty text if there is no login. It is renewed first if it is about to
  // expire, or if it is the one that the server has `rejected`.
  Task<Result<std::string>> token_for(const ToolServer* server, std::string rejected = {});

 private:
  struct Pending {
    ToolServer server;
    json::object login;
    std::string redirect;
    std::string verifier;
    std::string issuer;
    Clock::time_point until;
  };
  using Form = std::vector<std::pair<std::string, std::string>>;

  json::object stored_login(const std::string& name);
  Task<Result<>> register_client(Pending* pending, const AuthorizationServer* authority,
                                 Cancellation* cancellation);
  // In a cluster, marks the stored login as being renewed by this node. Returns false, with the
  // login loaded anew, if another node has marked or renewed it.
  Task<Result<bool>> claim_renewal(std::string name, json::object login);
  // Gets tokens for `form`, and stores them with the rest of `login`.
  Task<Result<std::string>> fetch_tokens(std::string name, json::object login, Form form);

  Loop& loop_;
  HttpClient& http_client_;
  Secrets& secrets_;
  // A refresh token may work only once.
  KeyedMutex renewing_;
  // By their `state`.
  std::map<std::string, Pending> pending_;
  // By the logins' names.
  std::map<std::string, std::vector<Mask>> masks_;
};

}  // namespace carrel::tools
