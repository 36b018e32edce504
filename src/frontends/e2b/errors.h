#pragma once

#include "frontends/e2b/request.h"

namespace carrel::frontends::e2b {

// With the status and the body that make the SDKs throw the right class. In a stream that has
// begun, it is the last message.
Task<Result<>> reply_with_error(http::Exchange* exchange, Style style, Error error);
// For a status that says more than any code of Carrel's.
Task<Result<>> reply_with_status(http::Exchange* exchange, int status, const Error& error);

// As the control plane has it.
json::object error_body(const Error& error);

}  // namespace carrel::frontends::e2b
