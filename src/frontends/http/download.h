#pragma once

#include "frontends/http/route.h"
#include "sandbox/transfer.h"

namespace carrel::frontends::http {

// Sends a file as the response. `transfer` must be a wire::ReadFile that sends the size first.
Handled reply_with_file(Exchange* x, const Transfer* transfer);

}  // namespace carrel::frontends::http
