#include "lib/json/json.h"

#include "lib/base/text.h"

namespace carrel {
namespace {

const json::value* member(const json::object* object, std::string_view key) {
  return object != nullptr ? object->if_contains(key) : nullptr;
}

}  // namespace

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
  return value != nullptr && is_text(*value) ? &value->get_string() : nullptr;
}

std::string text_at(const json::object* object, std::string_view key) {
  const json::string* text = string_at(object, key);
  return text != nullptr ? std::string(*text) : std::string();
}

std::vector<std::string> texts_at(const json::object* object, std::string_view key) {
  std::vector<std::string> texts;
  if (const json::array* items = array_at(object, key)) {
    for (const json::value& item : *items) {
      if (is_text(item)) texts.emplace_back(item.get_string());
    }
  }
  return texts;
}

bool flag_at(const json::object* object, std::string_view key) {
  return object != nullptr && object->contains(key) && object->at(key) == true;
}

uint64_t count_at(const json::object* object, std::string_view key) {
  json::error_code error;
  const auto count =
      object != nullptr && object->contains(key) ? object->at(key).to_number<uint64_t>(error) : 0;
  return error ? 0 : count;
}

json::array array_of(const std::vector<std::string>& texts) {
  json::array items;
  for (const std::string& text : texts) items.emplace_back(to_utf8(text));
  return items;
}

void mask_strings(json::value& value, std::span<const Mask> given,
                  std::span<const std::string_view> structural) {
  if (is_text(value)) value = masked_data(value.get_string(), given);
  if (json::array* items = value.if_array()) {
    for (json::value& item : *items) mask_strings(item, given, structural);
  }
  if (!value.is_object()) return;
  json::object shown;
  for (auto& member : value.get_object()) {
    const bool is_structural = !member.value().is_object() &&
                               std::ranges::count(structural, std::string_view(member.key())) > 0;
    mask_strings(member.value(), is_structural ? std::span<const Mask>() : given, structural);
    shown[masked_data(member.key())] = std::move(member.value());
  }
  value = std::move(shown);
}

}  // namespace carrel
