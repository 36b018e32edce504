#pragma once

#include <span>
#include <string_view>
#include <utility>

namespace carrel {

// Environment variables that switch off the update checks, automatic audits and telemetry of common
// tools. The image, the environment and the caller can each override them.
std::span<const std::pair<std::string_view, std::string_view>> no_telemetry_variables();

// Entries in the syntax of `[boundary] quiet`, for denials after which a tool still does its work.
std::span<const std::string_view> built_in_quiet();

// Whether a DNS look-up is a tool's update check that no variable can switch off. `program` is the
// command line of the process that asked, with spaces between its words.
bool is_update_check(std::string_view program, std::string_view host);

// Environment variables that move tools' caches out of a read-only project. Each value starts with
// ~.
std::span<const std::pair<std::string_view, std::string_view>> cache_variables();

}  // namespace carrel
