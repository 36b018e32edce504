#pragma once

#include "frontends/e2b/request.h"

namespace carrel::frontends::e2b {

// Replies with the status and body that make the SDKs throw the right exception class. In a stream
// that has begun, the error is sent as the last message.
Task<Result<>> reply_with_error(http::Exchange* exchange, Style style, Error error);
// Replies with an explicit status, for cases that none of Carrel's error codes expresses.
Task<Result<>> reply_with_status(http::Exchange* exchange, int status, const Error& error);

// Returns the error in the format of E2B's control plane.
json::object error_body(const Error& error);

}  // namespace carrel::frontends::e2b
