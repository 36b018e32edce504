#pragma once

#include "model/conversation/notice.h"
#include "services/turns/turn_log.h"

namespace carrel::frontends {

// Its outcome as it stands, with what its row says.
json::object turn_json(const turns::TurnLog& log);
// Those that an outcome carries, as far as it takes to acknowledge them.
std::vector<Notice> notices_in(const json::object& outcome);

}  // namespace carrel::frontends
