#include "frontends/common/turn_views.h"

namespace carrel::frontends {

json::object turn_json(const db::StoredTurn& row, json::object outcome) {
  outcome["harness"] = row.harness;
  outcome["created"] = format_time(row.created_ms);
  outcome["heartbeat"] = format_time(row.heartbeat_ms);
  return outcome;
}

json::object turn_json(const turns::TurnLog& log) {
  return turn_json(log.row(), log.outcome_json());
}

std::vector<Notice> notices_in(const json::object& outcome) {
  std::vector<Notice> notices;
  for (const json::value& each : outcome.at("notices").as_array())
    notices.push_back({.id = text_at(each.if_object(), "id")});
  return notices;
}

}  // namespace carrel::frontends
