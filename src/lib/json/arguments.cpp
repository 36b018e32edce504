#include "lib/json/arguments.h"

#include <algorithm>

#include "lib/base/text.h"

namespace carrel {
namespace {

using Type = Parameter::Type;

bool fits(const Parameter& parameter, const json::value& value) {
  switch (parameter.type) {
    case Type::string:
      return value.is_string();
    case Type::boolean:
      return value.is_bool();
    case Type::integer: {
      json::error_code error;
      const auto number = value.to_number<int64_t>(error);
      return !error && number >= parameter.minimum && number <= parameter.maximum;
    }
    case Type::string_list:
      return value.is_array() && std::ranges::all_of(value.get_array(), &json::value::is_string);
    case Type::any:
      return true;
    case Type::object:
      return value.is_object();
    case Type::string_map:
      return value.is_object() && std::ranges::all_of(value.get_object(), [](const auto& member) {
               return member.value().is_string();
             });
  }
  std::unreachable();
}

std::string expectation(const Parameter& parameter) {
  constexpr std::array kKinds{"a string",
                              "an integer",
                              "a boolean",
                              "an array of strings",
                              "an object whose values are strings",
                              "an object",
                              "anything"};
  return concat(kKinds.at(static_cast<size_t>(parameter.type)),
                parameter.type == Type::integer
                    ? concat(" from ", parameter.minimum, " to ", parameter.maximum)
                    : "");
}

}  // namespace

json::object value_schema(const Parameter& parameter) {
  constexpr std::array kNames{"string", "integer", "boolean", "array", "object", "object", ""};
  json::object schema{{"type", kNames.at(static_cast<size_t>(parameter.type))},
                      {"description", parameter.description}};
  if (parameter.type == Type::integer) {
    schema["minimum"] = parameter.minimum;
    schema["maximum"] = parameter.maximum;
  }
  if (parameter.type == Type::string_list) schema["items"].emplace_object()["type"] = "string";
  if (parameter.type == Type::any) schema.erase("type");
  if (parameter.type == Type::object) schema["additionalProperties"] = true;
  if (parameter.type == Type::string_map)
    schema["additionalProperties"].emplace_object()["type"] = "string";
  return schema;
}

json::object object_schema(Parameters parameters) {
  json::object properties;
  json::array required;
  for (const Parameter& parameter : parameters) {
    properties[parameter.name] = value_schema(parameter);
    if (parameter.required) required.emplace_back(parameter.name);
  }
  json::object schema{{"type", "object"}, {"properties", std::move(properties)}};
  if (!required.empty()) schema["required"] = std::move(required);
  if (!parameters.empty()) schema["additionalProperties"] = false;
  return schema;
}

Result<Arguments> Arguments::check(std::string_view taker, Parameters parameters,
                                   json::value given) {
  std::vector<std::string_view> names;
  for (const Parameter& parameter : parameters) names.push_back(parameter.name);
  const auto takes = [&] {
    return concat(taker, " takes: ", names.empty() ? "nothing" : join(names, ", "));
  };
  if (given.is_null()) given.emplace_object();
  if (!given.is_object())
    return fail(Code::invalid_request, "the arguments must be an object", takes());

  Arguments arguments;
  for (auto& member : given.get_object()) {
    const auto parameter =
        std::ranges::find(parameters, std::string_view(member.key()), &Parameter::name);
    if (parameter == parameters.end()) {
      return fail(Code::invalid_request, concat("there is no argument ", quote(member.key())),
                  takes());
    }
    // Models in strict mode, and many serialisers, send null for what they mean to leave out.
    if (member.value().is_null()) continue;
    if (parameter->type != Type::any && parameter->type != Type::object)
      member.value() = with_plain_numbers(std::move(member.value()));
    if (!fits(*parameter, member.value())) {
      return fail(Code::invalid_request,
                  concat(quote(parameter->name), " must be ", expectation(*parameter)),
                  std::string(parameter->description));
    }
    arguments.values_[member.key()] = std::move(member.value());
  }
  for (const Parameter& parameter : parameters) {
    if (parameter.required && !arguments.has(parameter.name)) {
      return fail(Code::invalid_request,
                  concat("the argument ", quote(parameter.name), " is missing"), takes());
    }
  }
  return arguments;
}

std::optional<std::string> Arguments::optional_text(std::string_view name) const {
  return has(name) ? std::optional(text(name)) : std::nullopt;
}

uint64_t Arguments::number(std::string_view name, uint64_t otherwise) const {
  const json::value* value = values_.if_contains(name);
  return value != nullptr ? value->to_number<uint64_t>() : otherwise;
}

bool Arguments::flag(std::string_view name) const {
  const json::value* value = values_.if_contains(name);
  return value != nullptr && value->as_bool();
}

std::vector<std::pair<std::string, std::string>> Arguments::pairs(std::string_view name) const {
  std::vector<std::pair<std::string, std::string>> found;
  if (const json::object* members = object_at(&values_, name)) {
    for (const auto& [key, value] : *members) found.emplace_back(key, value.as_string());
  }
  return found;
}

}  // namespace carrel
