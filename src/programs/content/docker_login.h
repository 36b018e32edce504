#pragma once

#include "protocol/content_calls.h"

namespace carrel::archives {

// Docker's mark for a login whose password is an OAuth refresh token.
inline constexpr std::string_view kIdentityTokenUser = "<token>";

// Looks where `docker login` puts it: in a credential helper, or in config.json itself.
Result<std::optional<wire::Login>> find_login(const std::string& registry);

}  // namespace carrel::archives
