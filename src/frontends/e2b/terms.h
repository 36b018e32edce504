#pragma once

#include "frontends/e2b/request.h"

namespace carrel::frontends::e2b {

// Reads a Booking from the bodies of control plane requests. Options that Carrel cannot honour are
// refused.

inline constexpr Parameter kTimeout{"timeout", Parameter::Type::integer, false,
                                    "give it in seconds"};

Parameters new_sandbox_fields();
Parameters network_fields();

// Leaves unset the fields that depend on the template.
Result<Booking> read_terms(const Arguments& body, uint64_t usual_seconds);
Result<Narrowing> read_narrowing(const Arguments& network, const Arguments& body);
Result<int64_t> read_term_ms(const Arguments& body, uint64_t usual_seconds);

}  // namespace carrel::frontends::e2b
