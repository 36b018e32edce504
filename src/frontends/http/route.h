#pragma once

#include "frontends/http/exchange.h"
#include "operations/table.h"

namespace carrel::frontends::http {

using Handled = Task<Result<>>;

using operations::Needs;

inline constexpr Parameter kTenantParameter{
    "tenant", Parameter::Type::string, false,
    "For an admin: act in this tenant, and not the token's own."};

// One row serves the route, checks its arguments and describes it in OpenAPI.
struct Route {
  // "*" matches any method.
  std::string_view method;
  // {name} is one segment, and {name...} all the rest.
  std::string_view path;
  std::string_view operation;
  std::string_view summary;
  Needs needs = Needs::token;
  bool makes_conversation = false;
  // The route deletes the conversation's files, so it need not wait for a node that has them.
  bool gives_up_files = false;
  Parameters query;
  // The members of a JSON body.
  Parameters fields;
  // In place of `fields`: the space-separated media types of a body that the handler reads itself.
  std::string_view takes;
  // Statuses of success, with spaces between.
  std::string statuses = "200";
  // `gives` is the response's schema in schemas.cpp, or a media type. `streams` is the schema of
  // each event, if the route can stream.
  std::string_view gives;
  std::string_view streams;
  std::function<Handled(Exchange*)> handle;

  // Returns `query`, plus the `tenant` parameter if the route is about one conversation.
  std::vector<Parameter> whole_query() const;
};

// Each group of routes is defined in the file of the same name.
std::vector<Route> conversation_routes();
std::vector<Route> sandbox_routes();
std::vector<Route> code_routes();
std::vector<Route> terminal_routes();
std::vector<Route> port_routes();
std::vector<Route> mcp_routes();
std::vector<Route> tool_routes();
std::vector<Route> turn_routes();
std::vector<Route> operation_routes();
std::vector<Route> environment_routes();
std::vector<Route> image_routes();
std::vector<Route> token_routes();
std::vector<Route> service_routes();
std::vector<Route> inspection_routes();
std::vector<Route> log_routes();
std::vector<Route> console_routes();
std::vector<Route> node_routes();

const std::vector<Route>& all_routes();
std::string openapi_document();

}  // namespace carrel::frontends::http
