#pragma once

#include "frontends/cli/calls.h"
#include "services/views/summary.h"

namespace carrel::frontends {

std::string format_table(const Table& rows);
// The keys and plain values of an object, one to a line.
Table table_of(const json::object& object);
// A line for each object, under headings made from the keys.
Table columns_of(const json::array& objects, std::initializer_list<std::string_view> keys);

// Prints the value under --json, and otherwise the table.
Reply report(const Caller* caller, const json::value& value, const Table& table = {},
             wire::Finish finish = {});
// The same, with one word for a script to take.
Reply report_word(const Caller* caller, const json::value& value, std::string word);
// Under --json: {"removed": […]}
Reply report_removed(const Caller* caller, const std::vector<std::string>& names,
                     wire::Finish finish = {});

}  // namespace carrel::frontends
