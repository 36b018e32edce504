#pragma once

#include "api/http/route.h"

namespace carrel::api::http {

// Finds the route, checks the caller and the arguments, runs the handler, and completes the
// response. The exchange's head has been read. On the local socket, it starts with the owner's
// authority.
Task<> dispatch(Exchange* exchange);

}  // namespace carrel::api::http
