#pragma once

#include "services/turns/turn.h"

namespace carrel::turns {

// Returns null if nobody answers for the request.
using FindSupervisor = std::function<std::shared_ptr<ModelSupervisor>(const net::Head&)>;

// Serves one connection that a program in a sandbox has made to its model.
Task<> serve_model_connection(const tools::Gateway::Parts* parts, ShimConnection shim,
                              FindSupervisor find_supervisor);

}  // namespace carrel::turns
