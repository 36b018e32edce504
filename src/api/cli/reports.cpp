#include <boost/json/serialize.hpp>

#include "api/cli/door.h"
#include "api/shapes.h"
#include "base/text.h"
#include "base/version.h"
#include "conversations/doctor.h"
#include "core/quantity.h"

namespace carrel::api {
namespace {

using Table = std::vector<std::vector<std::string>>;

size_t width_of(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(
      text, [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }));
}

std::string format_table(const Table& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], width_of(printable(row[i])));
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      text += cell;
      if (i + 1 < row.size()) text.append(widths[i] - width_of(cell) + 2, ' ');
    }
    text += '\n';
  }
  return text;
}

// The keys and plain values of an object, one to a line.
Table table_of(const json::object& object) {
  Table rows;
  for (const auto& [key, value] : object) {
    if (value.is_structured()) continue;
    rows.push_back(
        {key, value.is_string() ? std::string(value.get_string()) : json::serialize(value)});
  }
  return rows;
}

std::string render(bool as_json, const json::value& value, const Table& table) {
  return as_json ? json::serialize(value) + "\n" : format_table(table);
}

Reply print(Caller caller, std::string text, uint8_t status = 0) {
  co_await caller.client->write(wire::Stream::out, text);
  co_return wire::Finish{.status = status};
}

std::string render_list(const std::vector<ConversationView>& views, bool as_json) {
  json::array list;
  Table table{{"ID", "STATE", "ENVIRONMENT", "GENERATION", "CREATED"}};
  for (const ConversationView& view : views) {
    list.push_back(conversation_json(view));
    table.push_back({view.stored.id, std::string(state_name(view.state)), view.stored.environment,
                     concat(view.stored.generation), format_time(view.stored.created_ms)});
  }
  return render(as_json, list, table);
}

std::string render_status(const Door& door, bool as_json) {
  const json::object status{{"running", true},
                            {"pid", ::getpid()},
                            {"node", to_utf8(host_name())},
                            {"version", kVersion},
                            {"home", to_utf8(door.home)},
                            {"sandboxes", door.conversations.live()},
                            {"pool", door.conversations.provider().pooled()}};
  return render(as_json, status, table_of(status));
}

std::string render_findings(const std::vector<Finding>& findings, bool as_json) {
  json::array list;
  Table table;
  for (const Finding& finding : findings) {
    list.push_back(finding_json(finding));
    table.push_back({std::string(verdict_name(finding.verdict)), finding.name});
    if (finding.verdict == Finding::Verdict::ok) continue;
    table.push_back({"", "  " + finding.detail});
    if (!finding.fix.empty()) table.push_back({"", "  fix: " + finding.fix});
  }
  return render(as_json, list, table);
}

}  // namespace

Reply serve(Caller caller, wire::ListCall call) {
  CARREL_CO_TRY(const auto views, co_await caller.door->conversations.list());
  co_return co_await print(caller, render_list(views, call.json));
}

Reply serve(Caller caller, wire::ShowCall call) {
  CARREL_CO_TRY(const auto view, co_await caller.door->conversations.find(call.conversation));
  const json::object shown = conversation_json(view);
  co_return co_await print(caller, render(call.json, shown, table_of(shown)));
}

Reply serve(Caller caller, wire::RemoveCall call) {
  // One unknown id stops the whole request before anything is deleted.
  json::array removed;
  std::set<std::string> ids;
  for (const std::string& id : call.conversations) {
    CARREL_CO_CHECK(co_await caller.door->conversations.find(id));
    if (ids.insert(id).second) removed.emplace_back(id);
  }
  for (const std::string& id : ids) CARREL_CO_CHECK(co_await caller.door->conversations.remove(id));
  json::object report;
  report["removed"] = std::move(removed);
  const Table nothing;
  co_return co_await print(caller, render(call.json, report, nothing));
}

Reply serve(Caller caller, wire::TakeAwayCall call) {
  Conversations& conversations = caller.door->conversations;
  if (call.files_too) {
    CARREL_CO_CHECK(co_await conversations.reset(call.conversation));
  } else {
    CARREL_CO_CHECK(co_await conversations.sleep(call.conversation));
  }
  if (!call.json) co_return wire::Finish{};
  const wire::ShowCall show{call.conversation, true};
  co_return co_await serve(caller, show);
}

Reply serve(Caller caller, wire::NoticesCall call) {
  std::vector<Notice> all;
  Table table;
  for (const Audience audience : call.audiences) {
    CARREL_CO_TRY(const auto notices,
                  co_await caller.door->conversations.notices(call.conversation, audience));
    for (const Notice& notice : notices) {
      all.push_back(notice);
      table.push_back({std::string(audience_name(audience)), std::string(loss_name(notice.reason)),
                       notice.text});
    }
  }
  co_return co_await print(caller, render(call.json, notices_json(all), table));
}

Reply serve(Caller caller, wire::StatusCall call) {
  return print(caller, render_status(*caller.door, call.json));
}

Reply serve(Caller caller, wire::DoctorCall call) {
  const std::vector<Finding> findings = co_await run_doctor(&caller.door->conversations);
  const bool failed = std::ranges::count(findings, Finding::Verdict::failed, &Finding::verdict) > 0;
  co_return co_await print(caller, render_findings(findings, call.json), uint8_t{failed});
}

}  // namespace carrel::api
