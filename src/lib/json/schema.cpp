#include "lib/json/schema.h"

#include <algorithm>
#include <set>
#include "lib/base/text.h"
#include "lib/json/schema_pattern.h"

namespace carrel {

namespace {

constexpr size_t kMostPatterns = 256;
constexpr int64_t kPatternMemory = 1 << 20U;

bool is_one_of(std::string_view word, std::string_view words) {
  for (size_t at = 0; !word.empty() && (at = words.find(word, at)) != words.npos; ++at) {
    const size_t end = at + word.size();
    if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' '))
      return !word.contains(' ');
  }
  return false;
}

// Rewrites each \uXXXX as \x{XXXX}, which is RE2's syntax.
std::string for_re2(std::string_view source) {
  std::string text;
  for (size_t at = 0; at < source.size(); ++at) {
    if (source.substr(at).starts_with("\\u") && at + 6 <= source.size() && source[at + 2] != '{') {
      text += concat("\\x{", source.substr(at + 2, 4), "}");
      at += 5;
    } else if (source[at] == '\\') {
      text += source.substr(at++, 2);
    } else {
      text += source[at];
    }
  }
  return text;
}

bool is_text_list(const json::value& value) {
  return value.is_array() && std::ranges::all_of(value.get_array(), &json::value::is_string);
}

bool is_type(const json::value& value) {
  return value.is_string() &&
         is_one_of(value.get_string(), "object array string number integer boolean null");
}

}  // namespace

// Checks that a document is a well-formed schema.
class Schema::Inspector {
 public:
  explicit Inspector(const Schema& schema) : schema_(schema) {}

  Result<> inspect_all() {
    CARREL_CHECK(inspect(schema_.document_, ""));
    // A work list avoids recursion, because a chain of references can be as long as the document.
    while (!referred_.empty()) {
      const auto [target, reference] = referred_.back();
      referred_.pop_back();
      CARREL_CHECK(inspect(*target, reference));
    }
    return {};
  }

 private:
  static std::unexpected<Error> unsound(const std::string& path, std::string_view fault) {
    return fail(Code::invalid_request, concat(quote(path.substr(1)), " ", fault),
                "write a JSON Schema, in draft 7 or 2020-12");
  }

  Result<> gap(const std::string& path, std::string_view fault) const {
    if (schema_.gaps_ == Gaps::leave_to_tool) return {};
    return fail(Code::invalid_request, concat(quote(path.substr(1)), " ", fault),
                "leave it out, and have the tool check that itself");
  }

  Result<> inspect_pattern(const json::string& source, const std::string& path) const {
    if (schema_.gaps_ == Gaps::leave_to_tool || schema_.pattern(source) != nullptr) return {};
    return gap(path,
               "is not a pattern that RE2 takes; it has no look-around and no back-references");
  }

  Result<> inspect(const json::value& schema, const std::string& path) {
    if (schema.is_bool() || !seen_.insert(&schema).second) return {};
    if (!schema.is_object()) return unsound(path, "must be a schema, which is an object");
    for (const auto& [key, value] : schema.get_object())
      CARREL_CHECK(inspect_keyword(key, value, concat(path, ".", std::string_view(key))));
    return {};
  }

  Result<> inspect_members(std::string_view key, const json::value& value,
                           const std::string& path) {
    if (!value.is_object()) return unsound(path, "must be an object");
    for (const auto& [name, inner] : value.get_object()) {
      const std::string place = concat(path, ".", std::string_view(name));
      if (key == "patternProperties") CARREL_CHECK(inspect_pattern(json::string(name), place));
      if (is_text_list(inner) && is_one_of(key, "dependencies dependentRequired")) continue;
      if (key == "dependentRequired") return unsound(place, "must be a list of names");
      CARREL_CHECK(inspect(inner, place));
    }
    return {};
  }

  Result<> inspect_reference(const json::value& value, const std::string& path) {
    if (!value.is_string()) return unsound(path, "must be a string");
    const std::string_view reference = value.get_string();
    if (const json::value* target = schema_.follow(reference)) {
      referred_.emplace_back(target, concat(".", reference));
      return {};
    }
    if (reference.starts_with("#/")) return unsound(path, "points at nothing");
    return gap(path, "is not a pointer into this schema, such as #/$defs/name");
  }

  Result<> inspect_keyword(std::string_view key, const json::value& value,
                           const std::string& path) {
    if (is_one_of(key,
                  "properties patternProperties $defs definitions dependentSchemas dependencies "
                  "dependentRequired"))
      return inspect_members(key, value, path);
    if (is_one_of(key, "allOf anyOf oneOf prefixItems") || (key == "items" && value.is_array())) {
      if (!value.is_array()) return unsound(path, "must be a list of schemas");
      size_t index = 0;
      for (const json::value& inner : value.get_array())
        CARREL_CHECK(inspect(inner, concat(path, "[", index++, "]")));
      return {};
    }
    if (is_one_of(
            key,
            "items additionalItems additionalProperties contains propertyNames not if then else"))
      return inspect(value, path);
    if (key == "$ref") return inspect_reference(value, path);
    if (std::ranges::count(kUncheckedKeywords, key) > 0) return gap(path, "is not supported");
    if (key == "type" && !is_type(value) &&
        (!value.is_array() || !std::ranges::all_of(value.get_array(), is_type)))
      return unsound(
          path,
          "must be object, array, string, number, integer, boolean or null, or a list of those");
    if (key == "required" && !is_text_list(value)) return unsound(path, "must be a list of names");
    if (key == "enum" && !value.is_array()) return unsound(path, "must be a list");
    if (key == "uniqueItems" && !value.is_bool()) return unsound(path, "must be true or false");
    if (key == "pattern")
      return value.is_string() ? inspect_pattern(value.get_string(), path)
                               : unsound(path, "must be a string");
    if (!value.is_number() &&
        is_one_of(
            key,
            "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength "
            "minItems maxItems minContains maxContains minProperties maxProperties"))
      return unsound(path, "must be a number");
    if (key == "multipleOf" && value.to_number<double>() <= 0)
      return unsound(path, "must be above zero");
    return {};
  }

  const Schema& schema_;
  std::set<const json::value*> seen_;
  std::vector<std::pair<const json::value*, std::string>> referred_;
};

Result<Schema> Schema::compile(json::value document, Gaps gaps) {
  json::object* root = document.if_object();
  if (root == nullptr || root->emplace("type", "object").first->value() != "object") {
    return fail(Code::invalid_request, "it does not describe an object",
                R"(a tool's arguments are named, so start it with type = "object")");
  }
  // Replace boolean property schemas with equivalent objects. Some clients refuse a whole list of
  // tools if one property's schema is a boolean.
  if (json::value* properties = root->if_contains("properties");
      properties != nullptr && properties->is_object()) {
    for (auto& member : properties->get_object()) {
      if (member.value() == false) member.value().emplace_object()["not"].emplace_object();
      if (member.value() == true) member.value().emplace_object();
    }
  }
  Schema schema;
  schema.document_ = std::move(document);
  schema.gaps_ = gaps;
  CARREL_CHECK(Inspector(schema).inspect_all());
  return schema;
}

Result<Schema> Schema::parse(std::string_view text) {
  CARREL_TRY(json::value document, parse_json(text, "it"));
  return compile(std::move(document), Gaps::refuse);
}

const Schema::Pattern* Schema::pattern(const json::string& source) const {
  auto found = patterns_.find(std::string_view(source));
  if (found == patterns_.end()) {
    if (patterns_.size() >= kMostPatterns) return nullptr;
    RE2::Options options;
    options.set_log_errors(false);
    options.set_max_mem(kPatternMemory);
    found = patterns_.emplace(source, std::make_shared<Pattern>(for_re2(source), options)).first;
  }
  return found->second->compiled.ok() ? found->second.get() : nullptr;
}

const json::value* Schema::follow(std::string_view reference) const {
  if (!reference.starts_with('#')) return nullptr;
  std::string pointer;
  for (size_t at = 1; at < reference.size(); ++at) {
    const auto byte =
        reference[at] == '%' ? from_hex(lower_case(reference.substr(at + 1, 2))) : std::nullopt;
    pointer += byte.value_or(std::string(1, reference[at]));
    if (byte) at += 2;
  }
  json::error_code error;
  return document_.find_pointer(pointer, error);
}

}  // namespace carrel
