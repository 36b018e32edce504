#pragma once

#include <functional>
#include <string>

#include "lib/base/result.h"

namespace carrel {

inline constexpr size_t kLargestSecret = size_t{64} << 10U;

Result<> check_secret_name(std::string_view name);
Result<> check_secret_value(std::string_view value);

// Replaces each ${secret:NAME}. Anything else that starts with "${" is an error, because a mistyped
// reference must not be sent as if it were the credential.
Result<std::string> expand_secrets(
    std::string_view text,
    const std::function<Result<std::string>(const std::string& name)>& lookup);

Result<> check_secret_references(std::string_view text);

}  // namespace carrel
