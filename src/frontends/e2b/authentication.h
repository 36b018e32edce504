#pragma once

#include "frontends/e2b/request.h"

namespace carrel::frontends::e2b {

// These functions authenticate a request. Each sets the exchange's authority, so that the request
// is interrupted when its token expires or is revoked.

Result<> admit_by_key(Request& r);
Result<> admit_by_access_token(Request& r);
// Checks a signed URL, whose query must have been read. Also finds the sandbox if the request did
// not name one.
Result<> admit_by_signature(Request& r);
// Whether `text` has the form of one.
bool is_signature(std::string_view text);
Result<> admit_to_port(Request& r);

}  // namespace carrel::frontends::e2b
