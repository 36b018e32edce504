#include <algorithm>

#include "frontends/cli/report.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "services/views/views.h"

namespace carrel::frontends {
namespace {

constexpr size_t kEventsAtOnce = 1000;

std::string event_line(const AuditEvent& event) {
  json::object rest = trail_event_json(event);
  std::string line = concat(event.seq, "  ", text_at(&rest, "time"), "  ", event.type);
  for (const auto& [key, value] : rest) {
    if (key != "seq" && key != "time" && key != "type")
      line += concat(" ", std::string_view(key), "=", json_text(value));
  }
  return printable(line) + "\n";
}

std::string short_prompt(std::string text) {
  constexpr size_t kLongest = 60;
  std::ranges::replace(text, '\n', ' ');
  return text.size() <= kLongest ? text : text.substr(0, character_boundary(text, kLongest)) + "…";
}

Reply report_list(const Caller* caller, const std::vector<ConversationView>* views) {
  const std::vector<Overviews::Listed> overviews =
      co_await caller->services->conversation_services.overviews.list(caller->who, views);
  const auto or_null = [](const auto& value) {
    return value ? json::value(*value) : json::value();
  };
  json::array list;
  Table table{
      {"ID", "STATE", "ENVIRONMENT", "LAST USE", "SIZE", "CHANGES", "FOLDER", "LAST PROMPT"}};
  for (size_t i = 0; i < views->size(); ++i) {
    const Overviews::Listed& more = overviews[i];
    const json::object event =
        more.last_prompt ? trail_event_json(*more.last_prompt) : json::object();
    const std::string prompt = short_prompt(text_at(&event, "prompt"));
    json::object shown = conversation_json((*views)[i]);
    shown["folder"] = more.folder.empty() ? json::value() : json::value(to_utf8(more.folder));
    shown["last_prompt"] = prompt.empty() ? json::value() : json::value(prompt);
    shown["bytes"] = or_null(more.bytes);
    shown["changes"] = or_null(more.changes);
    shown["commits"] = more.has_commits;
    shown["other_work"] = more.has_other_work;
    const auto& booking = (*views)[i].stored.booking;
    const bool is_held = booking && booking->state != Booking::State::running;
    table.push_back({text_at(&shown, "id"),
                     is_held ? std::string(booking_state_name(*booking)) : text_at(&shown, "state"),
                     text_at(&shown, "environment"), text_at(&shown, "last_active"),
                     more.bytes ? approximate_size(*more.bytes) : "-",
                     more.changes ? concat(*more.changes, more.has_commits ? " and commits" : "",
                                           more.has_other_work ? " and other work" : "")
                                  : "-",
                     more.folder.empty() ? "-" : more.folder, prompt.empty() ? "-" : prompt});
    list.push_back(std::move(shown));
  }
  Reply reply = report(caller, list, table);
  co_return co_await std::move(reply);
}

}  // namespace

Reply serve(Caller* caller, wire::ListCall call) {
  const Conversations::Listing all;
  CARREL_CO_TRY(const auto views, co_await caller->conversations().list(caller->who, all));
  if (!call.only_ids) co_return co_await report_list(caller, &views);
  json::array ids;
  Table table;
  for (const ConversationView& each : views) {
    ids.emplace_back(each.stored.id);
    table.emplace_back().push_back(each.stored.id);
  }
  co_return co_await report(caller, ids, table);
}

Reply serve(Caller* caller, wire::RemoveCall call) {
  // One unknown id stops the whole request before anything is deleted.
  std::vector<std::string> ids;
  for (const std::string& id : call.conversations) {
    const auto found = co_await caller->conversations().find(caller->who, id);
    if (!found && !is_elsewhere(found) && found.error().code != Code::node_unavailable)
      co_return std::unexpected(found.error());
    if (std::ranges::count(ids, id) == 0) ids.push_back(id);
  }
  for (const std::string& id : ids) {
    if (call.force || ids.size() == 1) break;
    const Result<> checked = co_await caller->conversations().check_removal(caller->who, id);
    if (!checked && checked.error().code == Code::unapplied_changes)
      co_return std::unexpected(checked.error());
  }
  for (const std::string& id : ids)
    CARREL_CO_CHECK(co_await remove_anywhere(caller->services, caller->who, id, call.force));
  json::object removed;
  removed["removed"] = array_of(ids);
  Reply reply = report(caller, removed);
  co_return co_await std::move(reply);
}

// Reads and prints the events in batches, because an audit trail can be of any length.
Reply serve(Caller* caller, wire::EventsCall call) {
  int64_t after = 0;
  for (bool more = true; more && !caller->client->over();) {
    const EventRange range{after, kEventsAtOnce};
    CARREL_CO_TRY(const auto events,
                  co_await caller->conversations().events(caller->who, call.conversation, range));
    more = events.size() == kEventsAtOnce;
    std::string text = caller->json && after == 0 ? "[" : "";
    for (const AuditEvent& event : events) {
      text += caller->json ? concat(after == 0 ? "" : ",", json_text(trail_event_json(event)))
                           : event_line(event);
      after = event.seq;
    }
    if (caller->json && !more) text += "]\n";
    co_await caller->client->write(wire::Stream::out, text);
  }
  co_return wire::Finish{};
}

}  // namespace carrel::frontends
