#include "frontends/common/turn_views.h"

namespace carrel::frontends {

json::object turn_json(const turns::TurnLog& log) {
  json::object shown = log.outcome_json();
  shown["harness"] = log.row().harness;
  shown["created"] = format_time(log.row().created_ms);
  shown["heartbeat"] = format_time(log.row().heartbeat_ms);
  return shown;
}

std::vector<Notice> notices_in(const json::object& outcome) {
  std::vector<Notice> notices;
  for (const json::value& each : outcome.at("notices").as_array())
    notices.push_back({.id = text_at(each.if_object(), "id")});
  return notices;
}

}  // namespace carrel::frontends
