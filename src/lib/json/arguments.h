#pragma once

#include <optional>
#include <span>

#include "lib/base/parameter.h"
#include "lib/json/json.h"

namespace carrel {

json::object value_schema(const Parameter& parameter);
json::object object_schema(Parameters parameters);

// A JSON object of arguments that has been checked against a list of Parameters.
class Arguments {
 public:
  // Checks `given` against `parameters`. `taker` is the name of the tool or route, for error hints.
  static Result<Arguments> check(std::string_view taker, Parameters parameters, json::value given);

  bool has(std::string_view name) const { return values_.contains(name); }
  // Returns an empty string if the argument is missing.
  std::string text(std::string_view name) const { return text_at(&values_, name); }
  std::optional<std::string> optional_text(std::string_view name) const;
  uint64_t number(std::string_view name, uint64_t otherwise) const;
  bool flag(std::string_view name) const;
  json::value value(std::string_view name) const { return has(name) ? values_.at(name) : nullptr; }
  std::vector<std::string> list(std::string_view name) const { return texts_at(&values_, name); }
  std::vector<std::pair<std::string, std::string>> pairs(std::string_view name) const;

 private:
  json::object values_;
};

}  // namespace carrel
