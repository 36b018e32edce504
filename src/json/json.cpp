#include "json/json.h"

#include <array>
#include <boost/json/parser.hpp>
#include "base/masking.h"
#include "base/text.h"

namespace carrel {
namespace {

const json::value* member(const json::object* object, std::string_view key) {
  return object != nullptr ? object->if_contains(key) : nullptr;
}

}  // namespace

Result<json::value> parse_json(std::string_view text, std::string_view what) {
  // Windows programs start a file with a byte-order mark.
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  json::error_code error;
  json::parse_options options;
  options.max_depth = kDeepestJson;
  std::array<unsigned char, 4096> stack;
  json::parser parser({}, options, stack.data(), stack.size());
  const size_t read = parser.write(text, error);
  if (!error) return parser.release();
  if (error == json::error::too_deep) {
    return fail(Code::too_large, concat(what, " is nested beyond the limit of ", kDeepestJson),
                "flatten it");
  }
  return fail(Code::invalid_request,
              concat(what, " is not JSON in UTF-8, or has half of a surrogate pair: ",
                     error.message(), " near byte ", read),
              "use double quotes, and no comments or trailing commas");
}

const json::object* object_at(const json::object* object, std::string_view key) {
  const json::value* value = member(object, key);
  return value != nullptr ? value->if_object() : nullptr;
}

const json::array* array_at(const json::object* object, std::string_view key) {
  const json::value* value = member(object, key);
  return value != nullptr ? value->if_array() : nullptr;
}

const json::string* string_at(const json::object* object, std::string_view key) {
  const json::value* value = member(object, key);
  return value != nullptr ? value->if_string() : nullptr;
}

std::string text_at(const json::object* object, std::string_view key) {
  const json::string* text = string_at(object, key);
  return text != nullptr ? std::string(*text) : std::string();
}

std::vector<std::string> texts_at(const json::object* object, std::string_view key) {
  std::vector<std::string> texts;
  if (const json::array* items = array_at(object, key)) {
    for (const json::value& item : *items) {
      if (item.is_string()) texts.emplace_back(item.get_string());
    }
  }
  return texts;
}

json::array array_of(const std::vector<std::string>& texts) {
  json::array items;
  for (const std::string& text : texts) items.emplace_back(to_utf8(text));
  return items;
}

void mask_strings(json::value& value) {
  if (json::string* text = value.if_string()) *text = masked(*text);
  if (json::array* items = value.if_array()) std::ranges::for_each(*items, mask_strings);
  if (!value.is_object()) return;
  json::object shown;
  for (auto& member : value.get_object()) {
    mask_strings(member.value());
    shown[masked(member.key())] = std::move(member.value());
  }
  value = std::move(shown);
}

}  // namespace carrel
