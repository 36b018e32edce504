#pragma once

#include <boost/json.hpp>
#include <string_view>

#include "lib/base/masking.h"
#include "lib/base/result.h"

namespace carrel {

namespace json = boost::json;

inline constexpr size_t kLargestJson = size_t{32} << 20U;
// Parsing more than this would hold up the event loop.
inline constexpr size_t kLargestJsonOnLoop = size_t{128} << 10U;
inline constexpr size_t kDeepestJson = 128;
// Keys count too. Each value takes some fifty bytes while it is parsed, however short its text is.
inline constexpr size_t kMostJsonValues = 500'000;

// Places in a document, each as the keys that lead to it, such as "params/arguments". Arrays add
// nothing to a place.
using JsonPlaces = std::initializer_list<std::string_view>;
inline constexpr std::string_view kWholeJson;

// `what` names the text in an error, which is too_large if it is nested too deeply or has
// too many values.
// Within the `verbatim` places, which are for values that are passed on, a number keeps its
// spelling: 10.10 stays 10.10, and an id of 30 digits loses none. Such a number is held as a
// marked string, so look at those values through is_text() or with_plain_numbers().
Result<json::value> parse_json(std::string_view text, std::string_view what,
                               JsonPlaces verbatim = {});
// An upper bound on the values and keys in `text`, without parsing it.
size_t most_values_in(std::string_view text);
bool is_text(const json::value& value);
bool has_verbatim_numbers(const json::value& value);
json::value with_plain_numbers(json::value value);

// Use these in place of json::serialize, which knows no verbatim number and writes 10.1 as 1.01E1.
std::string json_text(const json::value& value);
std::string json_text(const json::object& members);
std::string json_text(const json::array& items);

// Null, or empty, if `object` is null, or the member is missing or of another type.
const json::object* object_at(const json::object* object, std::string_view key);
const json::array* array_at(const json::object* object, std::string_view key);
const json::string* string_at(const json::object* object, std::string_view key);
std::string text_at(const json::object* object, std::string_view key);
// False, or zero, in the same cases.
bool flag_at(const json::object* object, std::string_view key);
uint64_t count_at(const json::object* object, std::string_view key);
// The strings of an array.
std::vector<std::string> texts_at(const json::object* object, std::string_view key);

json::array array_of(const std::vector<std::string>& texts);

// Passes each key and string through masked_data(). `given` applies to neither keys nor what is
// under the `structural` ones.
void mask_strings(json::value& value, std::span<const Mask> given = {},
                  std::span<const std::string_view> structural = {});

}  // namespace carrel
