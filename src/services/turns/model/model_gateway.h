#pragma once

#include "egress/web.h"
#include "services/turns/turn.h"

namespace carrel::turns {

// Serves one connection that a program in a sandbox has made to its model.
Task<> serve_model_connection(Loop* loop, Web* web, std::shared_ptr<Channel> connection,
                              std::shared_ptr<TurnSlot> slot);

}  // namespace carrel::turns
