#include "frontends/common/json_environment.h"

#include "lib/base/text.h"

namespace carrel::frontends {
namespace {

// JSON's escapes are all TOML's too, but TOML also wants DEL escaped.
std::string toml_string(std::string_view text) {
  std::string quoted = json_string(text);
  for (size_t at = 0; (at = quoted.find('\x7F', at)) != std::string::npos;)
    quoted.replace(at, 1, "\\u007f");
  return quoted;
}

std::string toml_value(const json::value& value);

std::vector<std::string> assignments(const json::object& object) {
  std::vector<std::string> lines;
  for (const auto& [key, value] : object) {
    if (!value.is_null()) lines.push_back(concat(toml_string(key), " = ", toml_value(value)));
  }
  return lines;
}

std::string toml_value(const json::value& value) {
  if (value.is_string()) return toml_string(value.get_string());
  if (value.is_object()) return concat("{ ", join(assignments(value.get_object()), ", "), " }");
  if (!value.is_array()) return json_text(value);
  std::vector<std::string> items;
  for (const json::value& item : value.get_array()) items.push_back(toml_value(item));
  return concat("[", join(items, ", "), "]");
}

}  // namespace

Result<std::string> environment_as_toml(std::string_view document) {
  CARREL_TRY(const json::value value, parse_json(document, "the environment"));
  if (!value.is_object()) {
    return fail(Code::invalid_environment, "the environment is not a JSON object",
                "give it the keys of an environment file");
  }
  return join(assignments(value.get_object()), "\n") + "\n";
}

}  // namespace carrel::frontends
