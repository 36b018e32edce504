#pragma once

#include "frontends/http/route.h"
#include "sandbox/transfer.h"

namespace carrel::frontends::http {

// The transfer is of a sized wire::ReadFile.
Handled reply_with_file(Exchange* x, const Transfer* transfer);

}  // namespace carrel::frontends::http
