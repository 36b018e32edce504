#pragma once

#include "frontends/e2b/request.h"

namespace carrel::frontends::e2b {

// Who a request is from. Each sets the exchange's authority, so that it ends when its token does.

Result<> admit_by_key(Request& r);
Result<> admit_by_access_token(Request& r);
// For a signed URL, whose query has been read. It finds the sandbox too, if no host name has.
Result<> admit_by_signature(Request& r);
Result<> admit_to_port(Request& r);

}  // namespace carrel::frontends::e2b
