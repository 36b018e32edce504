#pragma once

#include "frontends/http/route.h"

namespace carrel::frontends::http {

// If `outcome` says that another node owns the conversation, relays the request to that node and
// its response back. Otherwise returns `outcome`. The request must not have had any effect yet.
Handled relay_if_elsewhere(Exchange* x, Result<> outcome);

}  // namespace carrel::frontends::http
