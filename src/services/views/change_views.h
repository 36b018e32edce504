#pragma once

#include "lib/json/json.h"
#include "model/changes/change.h"

namespace carrel {

json::array changes_json(std::span<const Change> changes);

// The counts, and the first hundred changes that are not ignored.
json::object change_summary_json(std::span<const Change> changes);
// Reads that back, with at most `most` changes.
ChangeSummary change_summary_of(const json::object& summary, size_t most);

// A line for each change, with its counts of lines, and one that sums them up.
std::string diffstat(std::span<const Change> changes);

}  // namespace carrel
