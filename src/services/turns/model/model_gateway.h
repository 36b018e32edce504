#pragma once

#include "services/turns/turn.h"

namespace carrel::turns {

// Serves one connection that a program in a sandbox has made to its model.
Task<> serve_model_connection(const tools::Gateway::Parts* parts, ShimConnection shim,
                              std::shared_ptr<TurnSlot> slot);

}  // namespace carrel::turns
