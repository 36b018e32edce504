#pragma once

#include "lib/json/json.h"
#include "services/views/summary.h"

namespace carrel::frontends {

std::string format_table(const Table& rows);
// The keys and plain values of an object, one to a line.
Table table_of(const json::object& object);
// A line for each object, under headings made from the keys.
Table columns_of(const json::array& objects, std::initializer_list<std::string_view> keys);
inline Table one_word(std::string word) { return {1, std::vector(1, std::move(word))}; }

}  // namespace carrel::frontends
