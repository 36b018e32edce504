#pragma once

#include "frontends/cli/calls.h"
#include "frontends/common/tables.h"

namespace carrel::frontends {

// Prints the value under --json, and otherwise the table.
Reply report(const Caller* caller, const json::value& value, const Table& table = {},
             wire::Finish finish = {});
// Prints the value under --json, and otherwise only `word`, for a script to read.
Reply report_word(const Caller* caller, const json::value& value, std::string word);

}  // namespace carrel::frontends
