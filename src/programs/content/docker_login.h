#pragma once

#include "protocol/content_calls.h"

namespace carrel::content {

// The user name with which Docker marks a login whose password is an OAuth refresh token.
inline constexpr std::string_view kIdentityTokenUser = "<token>";

// Finds the login that `docker login` stored for `registry`, in a credential helper or in
// config.json itself. Returns nullopt if there is none.
Result<std::optional<wire::Login>> find_login(const std::string& registry);

}  // namespace carrel::content
