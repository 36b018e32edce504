#pragma once

#include <span>
#include <string_view>
#include <utility>

namespace carrel {

// Names and values that switch off the update checks, unasked audits and telemetry of common tools.
// The image, the environment and the caller each override them.
std::span<const std::pair<std::string_view, std::string_view>> no_telemetry_variables();

// Entries in the syntax of `[boundary] quiet`, for denials after which a tool still does its work.
std::span<const std::string_view> built_in_quiet();

}  // namespace carrel
