#pragma once

#include "frontends/http/route.h"

namespace carrel::frontends::http {

// If the outcome says that another node has the conversation, passes the request on to it, and its
// response back. Otherwise the outcome stays as it is. Nothing of the request may have been done.
Handled relay_if_elsewhere(Exchange* x, Result<> outcome);

}  // namespace carrel::frontends::http
