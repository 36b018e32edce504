#pragma once

#include "api/http/route.h"
#include "conversations/transfer.h"

namespace carrel::api::http {

// The transfer is of a sized wire::ReadFile.
Handled reply_with_file(Exchange* x, const Transfer* transfer);

}  // namespace carrel::api::http
