#include "api/mcp/tool.h"
#include "base/text.h"

namespace carrel::api::mcp {
namespace {

using Type = Parameter::Type;

std::string_view type_name(Type type) {
  switch (type) {
    case Type::string:
      return "string";
    case Type::integer:
      return "integer";
    case Type::boolean:
      return "boolean";
  }
  std::unreachable();
}

Result<> check_value(const Parameter& parameter, const json::value& value) {
  if (parameter.type == Type::integer) {
    json::error_code error;
    const auto number = value.to_number<int64_t>(error);
    if (!error && number >= parameter.minimum && number <= parameter.maximum) return {};
    return fail(Code::invalid_request,
                concat(quote(parameter.name), " must be an integer from ", parameter.minimum,
                       " to ", parameter.maximum),
                std::string(parameter.description));
  }
  if (parameter.type == Type::string ? value.is_string() : value.is_bool()) return {};
  return fail(Code::invalid_request,
              concat(quote(parameter.name), " must be a ", type_name(parameter.type)),
              std::string(parameter.description));
}

}  // namespace

json::object input_schema(const Tool& tool) {
  json::object properties;
  json::array required;
  for (const Parameter& parameter : tool.parameters) {
    json::object property{{"type", type_name(parameter.type)},
                          {"description", parameter.description}};
    if (parameter.type == Type::integer) {
      property["minimum"] = parameter.minimum;
      property["maximum"] = parameter.maximum;
    }
    properties[parameter.name] = std::move(property);
    if (parameter.required) required.emplace_back(parameter.name);
  }
  json::object schema{{"type", "object"}, {"properties", std::move(properties)}};
  if (!required.empty()) schema["required"] = std::move(required);
  if (!tool.parameters.empty()) schema["additionalProperties"] = false;
  return schema;
}

Result<Arguments> Arguments::check(const Tool& tool, json::value given) {
  Arguments arguments;
  // Discovery must work whatever comes with it, and some clients cannot call without an argument.
  if (tool.parameters.empty()) return arguments;
  std::vector<std::string_view> names;
  for (const Parameter& parameter : tool.parameters) names.push_back(parameter.name);
  const std::string takes = concat(tool.name, " takes: ", join(names, ", "));
  if (given.is_null()) given.emplace_object();
  if (!given.is_object())
    return fail(Code::invalid_request, "the arguments must be an object", takes);
  for (auto& member : given.get_object()) {
    const auto parameter =
        std::ranges::find(tool.parameters, std::string_view(member.key()), &Parameter::name);
    if (parameter == tool.parameters.end()) {
      return fail(Code::invalid_request, concat("there is no argument ", quote(member.key())),
                  takes);
    }
    // Models in strict mode send null for what they mean to leave out.
    if (member.value().is_null()) continue;
    CARREL_CHECK(check_value(*parameter, member.value()));
    arguments.values_[member.key()] = std::move(member.value());
  }
  for (const Parameter& parameter : tool.parameters) {
    if (parameter.required && !arguments.values_.contains(parameter.name)) {
      return fail(Code::invalid_request,
                  concat("the argument ", quote(parameter.name), " is missing"), takes);
    }
  }
  return arguments;
}

std::string Arguments::text(std::string_view name) const {
  return std::string(values_.at(name).as_string());
}

uint64_t Arguments::number(std::string_view name, uint64_t otherwise) const {
  const json::value* value = values_.if_contains(name);
  return value != nullptr ? value->to_number<uint64_t>() : otherwise;
}

bool Arguments::flag(std::string_view name) const {
  const json::value* value = values_.if_contains(name);
  return value != nullptr && value->as_bool();
}

}  // namespace carrel::api::mcp
