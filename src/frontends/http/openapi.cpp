#include <algorithm>

#include "frontends/http/route.h"
#include "frontends/http/schemas.h"
#include "lib/base/text.h"
#include "lib/base/version.h"

namespace carrel::frontends::http {
namespace {

json::object& child(json::object& parent, std::string_view key) {
  json::value& value = parent[key];
  return value.is_object() ? value.get_object() : value.emplace_object();
}

// `what` is a schema's name, or a media type.
void add_content(json::object& holder, std::string_view what) {
  const bool is_schema = !what.contains('/');
  json::object& schema =
      child(child(child(holder, "content"), is_schema ? kJsonType : what), "schema");
  if (is_schema) {
    schema = schema_reference(what);
  } else if (what == kJsonType) {
    schema = {{"type", "object"}, {"additionalProperties", true}};
  } else {
    schema["type"] = "string";
    if (what == kBytesType) schema["format"] = "binary";
  }
}

std::string openapi_path(std::string_view pattern) {
  return pattern.ends_with("...}") ? concat(pattern.substr(0, pattern.size() - 4), "}")
                                   : std::string(pattern);
}

json::array parameters_of(const Route& route) {
  json::array parameters;
  const std::string path = openapi_path(route.path);
  for (const std::string_view part : split(path, '/')) {
    if (!part.starts_with('{')) continue;
    json::object parameter{
        {"name", part.substr(1, part.size() - 2)}, {"in", "path"}, {"required", true}};
    child(parameter, "schema")["type"] = "string";
    parameters.push_back(std::move(parameter));
  }
  for (const Parameter& each : route.whole_query()) {
    parameters.push_back(json::object{{"name", each.name},
                                      {"in", "query"},
                                      {"required", each.required},
                                      {"description", each.description},
                                      {"schema", value_schema(each)}});
  }
  return parameters;
}

json::object responses_of(const Route& route) {
  json::object responses;
  for (const std::string_view status : split(route.statuses, ' ')) {
    json::object& response = child(responses, status);
    response["description"] =
        net::status_line(static_cast<int>(*parse_unsigned(status))).substr(sizeof "HTTP/1.1 200");
    if (status == "202") continue;
    if (!route.gives.empty()) add_content(response, route.gives);
    if (route.streams.empty()) continue;
    // Generated clients take the schema for the body's type, and the body of a stream is no object.
    child(child(response, "content"), kEventsType)["x-event-schema"] =
        schema_reference(route.streams);
    child(child(child(response, "content"), kEventsType), "schema")["type"] = "string";
  }
  child(responses, "default")["description"] = "A refusal or a failure";
  add_content(child(responses, "default"), "Error");
  return responses;
}

json::object operation_of(const Route& route) {
  constexpr std::array kNeeds{"nothing", "token", "shell", "admin"};
  json::object operation{{"operationId", route.operation},
                         {"summary", route.summary},
                         {"x-needs", kNeeds.at(static_cast<size_t>(route.needs))},
                         {"parameters", parameters_of(route)},
                         {"responses", responses_of(route)}};
  if (route.needs == Needs::nothing) operation["security"].emplace_array();
  if (!route.fields.empty()) {
    json::object& body = child(operation, "requestBody");
    body["required"] = std::ranges::any_of(route.fields, &Parameter::required);
    child(child(body, "content"), kJsonType)["schema"] = object_schema(route.fields);
  }
  if (route.method == "*") return operation;
  for (const std::string_view type : split(route.takes, ' ')) {
    child(operation, "requestBody")["required"] = true;
    add_content(child(operation, "requestBody"), type);
  }
  return operation;
}

}  // namespace

std::string openapi_document() {
  json::object document;
  document["openapi"] = "3.1.0";
  document["info"] = json::object{{"title", "Carrel"},
                                  {"version", kVersion},
                                  {"description",
                                   "A Linux sandbox for every conversation. Ignore fields and "
                                   "event types that you do not know."}};
  document["security"]
      .emplace_array()
      .emplace_back(json::object())
      .as_object()["bearer"]
      .emplace_array();
  for (const Route& route : all_routes()) {
    child(child(document, "paths"),
          openapi_path(route.path))[route.method == "*" ? "get" : lower_case(route.method)] =
        operation_of(route);
  }
  json::object& components = child(document, "components");
  child(components, "securitySchemes")["bearer"] =
      json::object{{"type", "http"}, {"scheme", "bearer"}};
  components["schemas"] = response_schemas();
  return json_text(document) + "\n";
}

}  // namespace carrel::frontends::http
