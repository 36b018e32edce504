#pragma once

#include "frontends/e2b/request.h"
#include "protocol/file_records.h"

namespace carrel::frontends::e2b {

// The version of E2B's daemon whose features this frontend has. The SDKs use it to decide which
// features to use.
inline constexpr std::string_view kDaemonVersion = "0.6.13";

// Formats a time with milliseconds, such as "2026-01-31T09:30:00.250Z".
std::string precise_time(int64_t unix_milliseconds);

json::object pairs_json(const std::vector<NamedText>& pairs);
// Describes the sandbox, including the caller's access tokens for it.
json::object sandbox_json(const Request& r, const Booked& booked);
json::object entry_json(const wire::FileFacts& facts);
json::object change_json(const wire::FileChange& change);

}  // namespace carrel::frontends::e2b
