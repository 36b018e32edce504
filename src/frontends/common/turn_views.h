#pragma once

#include "model/conversation/notice.h"
#include "services/turns/turn_log.h"

namespace carrel::frontends {

// Returns the turn's current outcome, with its harness and times added.
json::object turn_json(const db::StoredTurn& row, json::object outcome);
json::object turn_json(const turns::TurnLog& log);
// Returns the notices in an outcome. Only their ids are set, which is enough to acknowledge them.
std::vector<Notice> notices_in(const json::object& outcome);

}  // namespace carrel::frontends
