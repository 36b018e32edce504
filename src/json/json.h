#pragma once

#include <boost/json.hpp>
#include <string_view>

#include "base/result.h"

namespace carrel {

namespace json = boost::json;

inline constexpr size_t kLargestJson = size_t{32} << 20U;
inline constexpr size_t kDeepestJson = 128;

// `what` names the text in an error, which is too_large if it is nested too deeply.
Result<json::value> parse_json(std::string_view text, std::string_view what);

// Null, or empty, if `object` is null, or the member is missing or of another type.
const json::object* object_at(const json::object* object, std::string_view key);
const json::array* array_at(const json::object* object, std::string_view key);
const json::string* string_at(const json::object* object, std::string_view key);
std::string text_at(const json::object* object, std::string_view key);
// The strings of an array.
std::vector<std::string> texts_at(const json::object* object, std::string_view key);

json::array array_of(const std::vector<std::string>& texts);

// Passes each string through masked().
void mask_strings(json::value& value);

}  // namespace carrel
