#pragma once

#include "egress/http_client.h"
#include "lib/json/json.h"
#include "model/environment/tool_settings.h"

namespace carrel::tools {

// Where an MCP server's users sign in.
struct AuthorizationServer {
  std::string issuer;
  std::string authorization_url;
  std::string token_url;
  std::string registration_url;
  // What the token is to be for, and its scopes with spaces between.
  std::string resource;
  std::string scope;
  // It takes a client's secret only in the header Authorization.
  bool wants_basic = false;
};

// Follows the server's challenge and its metadata, by RFC 9728 and RFC 8414.
Task<Result<AuthorizationServer>> discover_authorization(HttpClient* http_client,
                                                         const ToolServer* server,
                                                         Cancellation* cancellation);

// Sends a request, and returns the object that it is answered with. Fails with `unauthenticated`
// if the server refuses it.
Task<Result<json::object>> fetch_object(HttpClient* http_client, WebRequest request,
                                        Cancellation* cancellation);

// The value of a parameter of WWW-Authenticate, or an empty text.
std::string challenge_parameter(std::string_view challenge, std::string_view name);

}  // namespace carrel::tools
