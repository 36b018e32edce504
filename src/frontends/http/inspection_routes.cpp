#include <sys/stat.h>
#include "frontends/http/route.h"
#include "lib/base/files.h"

#include <sys/statvfs.h>
#include "lib/base/text.h"
#include "sandbox/records.h"
#include "services/views/views.h"

namespace carrel::frontends::http {

// Read-only routes: a folder's listing, a sandbox's resource use, and an overview of the server.
namespace {

constexpr size_t kMostEntries = 50'000;

json::object folder_entry_json(const wire::FileFacts& facts) {
  return {{"name", to_utf8(name_of(facts.path))},
          {"encoded_name", net::percent_encode(name_of(facts.path))},
          {"type", S_ISDIR(facts.mode)   ? "folder"
                   : facts.link_target   ? "link"
                   : S_ISREG(facts.mode) ? "file"
                                         : "other"},
          {"size", facts.size},
          {"modified", format_time(static_cast<int64_t>(facts.modified_ms))}};
}

constexpr auto kFolderQuery = std::to_array<Parameter>(
    {{"path", Parameter::Type::string, false, "Default /workspace, where a relative one starts."}});

Handled show_folder(Exchange* x) {
  CARREL_CO_TRY(const std::string path,
                sandbox_path(x->query.optional_text("path").value_or(std::string(kWorkspace))));
  CARREL_CO_TRY(const auto sandbox, co_await x->acquire_sandbox());
  json::object body;
  body["path"] = to_utf8(path);
  json::array& entries = body["entries"].emplace_array();
  const std::function<Result<>(wire::FileFacts&)> add =
      [&entries](const wire::FileFacts& facts) -> Result<> {
    entries.emplace_back(folder_entry_json(facts));
    if (entries.size() <= kMostEntries) return {};
    return fail(Code::too_large, concat("the folder has over ", kMostEntries, " entries"),
                "run `ls` or `find` in it");
  };
  const wire::GuestCall request = wire::DescribeFiles{path, 1};
  CARREL_CO_CHECK(co_await read_records(x->cancellation.track(sandbox->call(request)), add));
  co_return co_await x->response.reply(body);
}

Handled show_usage(Exchange* x) {
  CARREL_CO_TRY(const auto sandbox, co_await x->conversations().peek(x->who(), x->id()));
  json::object body{
      {"running", sandbox != nullptr}, {"memory_bytes", nullptr}, {"cpu_ms", nullptr}};
  // A paused sandbox would not answer until it was resumed.
  const auto booked = x->services().conversation_services.bookings.find(x->id());
  if (sandbox && !(booked && booked->booking->is_paused())) {
    const wire::GuestCall request = wire::MeasureUsage{};
    CARREL_CO_TRY(const auto usage, co_await read_only_record<wire::Usage>(
                                        x->cancellation.track(sandbox->call(request))));
    body["memory_bytes"] = usage.memory_bytes;
    body["cpu_ms"] = usage.cpu_ms;
  }
  co_return co_await x->response.reply(body);
}

json::object starts_json(const Metrics& metrics) {
  json::array buckets;
  uint64_t total = 0;
  for (const auto& [seconds, count] : metrics.buckets(kStartTime)) {
    buckets.emplace_back(json::object{
        {"up_to_ms", seconds ? json::value(*seconds * 1000) : json::value()}, {"count", count}});
    total += count;
  }
  return {{"count", total}, {"buckets", std::move(buckets)}};
}

json::object outcome_count_json(const db::OutcomeCount& each) {
  return {{"hour", format_time(each.hour_ms)}, {"status", each.status}, {"count", each.count}};
}

json::value disk_room_json(const std::string& folder) {
  struct statvfs disk{};
  if (::statvfs(folder.c_str(), &disk) != 0) return nullptr;
  return json::object{{"total_bytes", disk.f_blocks * disk.f_frsize},
                      {"free_bytes", disk.f_bavail * disk.f_frsize}};
}

Handled show_overview(Exchange* x) {
  CARREL_CO_TRY(const auto outcomes, co_await x->services().event_log.count_outcomes());
  CARREL_CO_TRY(const std::vector<Node> nodes, co_await x->services().membership.nodes());
  json::object body;
  body["nodes"] = each_json(nodes, node_json);
  body["pooled"] = x->services().runtime.pooled();
  body["starts"] = starts_json(x->services().metrics);
  int64_t turns = 0;
  for (const db::OutcomeCount& each : outcomes) turns += each.count;
  body["turns"] = turns;
  body["outcomes"] = each_json(outcomes, outcome_count_json);
  body["disk"] = disk_room_json(x->services().home);
  co_return co_await x->response.reply(body);
}

}  // namespace

std::vector<Route> inspection_routes() {
  return {
      {.method = "GET",
       .path = "/v1/conversations/{id}/folder",
       .operation = "listFolder",
       .summary = "List a folder, by name. This wakes the sandbox.",
       .needs = Needs::shell,
       .query = kFolderQuery,
       .gives = "Folder",
       .handle = show_folder},
      {.method = "GET",
       .path = "/v1/conversations/{id}/usage",
       .operation = "getUsage",
       .summary =
           "Measure its memory, and its CPU time so far. This neither wakes it nor keeps it awake.",
       .needs = Needs::shell,
       .gives = "SandboxUsage",
       .handle = show_usage},
      {.method = "GET",
       .path = "/v1/overview",
       .operation = "getOverview",
       .summary = "Show the nodes, this one's start times and disk, and a day's outcomes of turns.",
       .needs = Needs::admin,
       .gives = "Overview",
       .handle = show_overview},
  };
}

}  // namespace carrel::frontends::http
