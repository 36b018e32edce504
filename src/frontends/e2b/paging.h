#pragma once

#include "frontends/e2b/request.h"

namespace carrel::frontends::e2b {

inline constexpr Parameter kLimit{
    "limit", Parameter::Type::integer, false, "The most on a page.", 1, 100};
inline constexpr Parameter kNextToken{"nextToken", Parameter::Type::string, false,
                                      "The X-Next-Token of the page before."};

// Returns the requested page of `all`, which must be sorted newest first. The page token is a
// position rather than a count, so removals do not cause items to be skipped.
Result<std::vector<Booked>> page_of(Request& r, std::vector<Booked> all, bool oldest_first = false);

}  // namespace carrel::frontends::e2b
