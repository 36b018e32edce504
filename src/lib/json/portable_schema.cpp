#include "lib/json/portable_schema.h"

#include <algorithm>

#include "lib/base/text.h"

namespace carrel {
namespace {

// Anthropic's rule for property names, which Pi applies at every depth.
bool is_portable_name(std::string_view name) {
  return !name.empty() && name.size() <= 64 &&
         lower_case(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.-") ==
             std::string::npos;
}

// Harnesses compile a pattern as a JavaScript regex and OpenAI as a Python regex, so it must be
// valid as both.
bool is_portable_pattern(std::string_view pattern) {
  return std::ranges::none_of(std::array{"(?P", "(?<", "(?i", "\\p{"},
                              [&](const char* part) { return pattern.contains(part); });
}

bool is_portable_part(const json::value& part);

bool is_portable_keyword(std::string_view keyword, const json::value& value) {
  if (keyword == "prefixItems") return false;
  if (keyword == "items") return is_portable_part(value);
  if (keyword == "pattern") return !value.is_string() || is_portable_pattern(value.get_string());
  // The boolean form of these keywords, from old drafts such as draft 4, is not portable.
  if (keyword == "exclusiveMinimum" || keyword == "exclusiveMaximum" || keyword == "required")
    return !value.is_bool();
  if (keyword == "$id")
    return !value.is_string() || !std::string_view(value.get_string()).contains('#');
  if (value.is_array() && keyword.ends_with("Of"))
    return std::ranges::all_of(value.get_array(), is_portable_part);
  if (!value.is_object() || keyword == "const" || keyword == "default") return true;
  const bool names_schemas = keyword == "properties" || keyword == "patternProperties" ||
                             keyword == "$defs" || keyword == "definitions";
  if (!names_schemas) return is_portable_part(value);
  return std::ranges::all_of(value.get_object(), [&](const auto& member) {
    return (keyword != "properties" || is_portable_name(member.key())) &&
           is_portable_part(member.value());
  });
}

bool is_portable_part(const json::value& part) {
  const json::object* keywords = part.if_object();
  if (keywords == nullptr || (text_at(keywords, "type") == "array" && !keywords->contains("items")))
    return false;
  return std::ranges::all_of(*keywords, [](const auto& member) {
    return is_portable_keyword(member.key(), member.value());
  });
}

}  // namespace

bool is_portable_schema(const json::value& schema) {
  constexpr auto kNotAtTop = std::to_array<std::string_view>(
      {"anyOf", "oneOf", "allOf", "enum", "const", "not", "if", "$ref", "patternProperties"});
  return is_portable_part(schema) && std::ranges::none_of(kNotAtTop, [&](std::string_view keyword) {
           return schema.get_object().contains(keyword);
         });
}

}  // namespace carrel
