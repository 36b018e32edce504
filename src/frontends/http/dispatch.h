#pragma once

#include "frontends/http/route.h"

namespace carrel::frontends::http {

// Finds the route, checks the caller and the arguments, runs the handler, and completes the
// response. The exchange's head has been read. On the local socket, it starts with the owner's
// authority.
Task<> dispatch(Exchange* exchange);

}  // namespace carrel::frontends::http
