// E2B's file system routes, except downloads and uploads, which are in transfer_routes.cpp.
#include "frontends/e2b/connect.h"
#include "frontends/e2b/shapes.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "sandbox/records.h"

namespace carrel::frontends::e2b {
namespace {

constexpr size_t kMostPolledWatchers = 64;

constexpr Parameter kFilePath{"path"};
constexpr std::array kPathFields{kFilePath};
constexpr std::array kMoveFields{Parameter{"source", Parameter::Type::string, true},
                                 Parameter{"destination", Parameter::Type::string, true}};
constexpr std::array kListFields{
    kFilePath, Parameter{"depth", Parameter::Type::integer, false, "", 0, UINT32_MAX}};
constexpr std::array kWatchFields{kFilePath, Parameter{"recursive", Parameter::Type::boolean},
                                  Parameter{"includeEntry", Parameter::Type::boolean},
                                  // Ignored, because a folder on a network mount is never refused.
                                  Parameter{"allowNetworkMounts", Parameter::Type::boolean}};
constexpr std::array kWatcherFields{Parameter{"watcherId", Parameter::Type::string, true}};

Handled reply_with_entry(Request* r, wire::GuestCall request) {
  CARREL_CO_TRY(const auto facts, co_await read_only_record<wire::FileFacts>(r->call(request)));
  json::object shown;
  shown["entry"] = entry_json(facts);
  co_return co_await r->exchange.response.reply(shown);
}

Task<Result<std::string>> enter_at_path(Request* r) {
  CARREL_CO_TRY(std::string path, r->path_of(r->body.text("path")));
  CARREL_CO_CHECK(co_await r->enter());
  co_return path;
}

Handled stat_file(Request* r) {
  CARREL_CO_TRY(const std::string path, co_await enter_at_path(r));
  const wire::GuestCall request = wire::DescribeFiles{path, 0, r->actor()};
  co_return co_await reply_with_entry(r, request);
}

Handled make_folder(Request* r) {
  CARREL_CO_TRY(const std::string path, co_await enter_at_path(r));
  const wire::GuestCall request = wire::MakeFolder{path, r->actor()};
  Result<> made = co_await reply_with_entry(r, request);
  if (made || made.error().code != Code::conflict) co_return never_missing(made);
  json::object error;
  error["code"] = "already_exists";
  error["message"] = to_utf8(made.error().message);
  co_return co_await r->exchange.response.reply(error, 409);
}

Handled move_file(Request* r) {
  CARREL_CO_TRY(const std::string source, r->path_of(r->body.text("source")));
  CARREL_CO_TRY(const std::string destination, r->path_of(r->body.text("destination")));
  CARREL_CO_CHECK(co_await r->enter());
  const wire::GuestCall request = wire::MoveFile{source, destination, r->actor()};
  co_return co_await reply_with_entry(r, request);
}

Handled remove_file(Request* r) {
  // An empty path would resolve to the user's whole home folder.
  if (r->body.text("path").empty())
    co_return fail(Code::invalid_request, "the path is empty", "name what is to be removed");
  CARREL_CO_TRY(const std::string path, co_await enter_at_path(r));
  const wire::GuestCall request = wire::RemoveFile{path, true, r->actor()};
  const auto call = r->call(request);
  const Result<> removed = check_file_call(co_await follow(call, nullptr));
  if (!removed && removed.error().code != Code::not_found)
    co_return std::unexpected(removed.error());
  co_return co_await reply_with_nothing(r);
}

Handled list_folder(Request* r) {
  CARREL_CO_TRY(const std::string path, co_await enter_at_path(r));
  const auto depth = static_cast<uint32_t>(std::max<uint64_t>(r->body.number("depth", 1), 1));
  const wire::GuestCall request = wire::DescribeFiles{path, depth, r->actor()};
  std::string entries;
  const std::function<Result<>(wire::FileFacts&)> add =
      [&entries](const wire::FileFacts& facts) -> Result<> {
    entries += concat(entries.empty() ? "" : ",", json_text(entry_json(facts)));
    if (entries.size() <= kLargestJson) return {};
    return fail(Code::too_large,
                concat("the listing is over the limit of ", format_size(kLargestJson)),
                "list with a smaller depth, or run `find`");
  };
  CARREL_CO_CHECK(co_await read_records(r->call(request), add));
  co_return co_await r->exchange.response.reply_text(concat(R"({"entries":[)", entries, "]}"),
                                                     http::kJsonType);
}

Task<Result<std::unique_ptr<Watcher>>> armed_watcher(Request* r) {
  CARREL_CO_TRY(const std::string path, co_await enter_at_path(r));
  auto watcher = std::make_unique<Watcher>(
      *r->sandbox,
      wire::WatchFolder{path, r->body.flag("recursive"), r->body.flag("includeEntry"), r->actor()});
  r->exchange.cancellation.when_cancelled([changed = watcher->changed()] { changed->notify(); });
  while (!watcher->is_armed()) {
    if (watcher->failure()) co_return std::unexpected(*watcher->failure());
    CARREL_CO_CHECK(r->exchange.cancellation.check());
    co_await watcher->changed()->wait();
  }
  co_return watcher;
}

Handled watch_folder(Request* r) {
  CARREL_CO_TRY(const Pace pace, pace_of(r->exchange.head()));
  CARREL_CO_TRY(const auto watcher, co_await armed_watcher(r));
  r->exchange.is_lasting = true;
  ResponseStream stream(r->exchange, pace, watcher->changed());
  CARREL_CO_CHECK(co_await stream.send(envelope(R"({"start":{}})")));
  for (;;) {
    CARREL_CO_TRY(const auto changes, watcher->take());
    std::string unsent;
    for (const wire::FileChange& each : changes)
      unsent += envelope(concat(R"({"filesystem":)", json_text(change_json(each)), "}"));
    if (unsent.empty()) {
      CARREL_CO_CHECK(co_await stream.wait(R"({"keepalive":{}})"));
    } else {
      CARREL_CO_CHECK(co_await stream.send(std::move(unsent)));
    }
  }
}

Handled create_watcher(Request* r) {
  CARREL_CO_TRY(auto watcher, co_await armed_watcher(r));
  if (r->activity->watchers.size() >= kMostPolledWatchers)
    co_return fail(Code::at_capacity,
                   concat("the sandbox has ", kMostPolledWatchers, " watchers already"),
                   "stop some");
  const std::string id = random_id();
  r->activity->watchers[id] = std::move(watcher);
  json::object shown;
  shown["watcherId"] = id;
  co_return co_await r->exchange.response.reply(shown);
}

Task<Result<Watcher*>> find_watcher(Request* r) {
  CARREL_CO_CHECK(co_await r->enter());
  const auto found = r->activity->watchers.find(r->body.text("watcherId"));
  if (found != r->activity->watchers.end()) co_return found->second.get();
  co_return fail(Code::not_found, concat("there is no watcher ", quote(r->body.text("watcherId"))),
                 "it was stopped, or ended with the sandbox's processes");
}

Handled poll_watcher(Request* r) {
  CARREL_CO_TRY(Watcher * watcher, co_await find_watcher(r));
  CARREL_CO_TRY(const auto changes, watcher->take());
  json::object shown;
  json::array& events = shown["events"].emplace_array();
  for (const wire::FileChange& each : changes) events.emplace_back(change_json(each));
  co_return co_await r->exchange.response.reply(shown);
}

Handled remove_watcher(Request* r) {
  CARREL_CO_CHECK(co_await find_watcher(r));
  r->activity->watchers.erase(r->body.text("watcherId"));
  co_return co_await reply_with_nothing(r);
}

}  // namespace

std::vector<Route> filesystem_routes() {
  return {
      connect_route("/filesystem.Filesystem/Stat", "e2bStat", Style::unary, kPathFields, stat_file),
      connect_route("/filesystem.Filesystem/MakeDir", "e2bMakeDir", Style::unary, kPathFields,
                    make_folder),
      connect_route("/filesystem.Filesystem/Move", "e2bMove", Style::unary, kMoveFields, move_file),
      connect_route("/filesystem.Filesystem/Remove", "e2bRemove", Style::unary, kPathFields,
                    remove_file),
      connect_route("/filesystem.Filesystem/ListDir", "e2bListDir", Style::unary, kListFields,
                    list_folder),
      connect_route("/filesystem.Filesystem/WatchDir", "e2bWatchDir", Style::stream_out,
                    kWatchFields, watch_folder),
      connect_route("/filesystem.Filesystem/CreateWatcher", "e2bCreateWatcher", Style::unary,
                    kWatchFields, create_watcher),
      connect_route("/filesystem.Filesystem/GetWatcherEvents", "e2bPollWatcher", Style::unary,
                    kWatcherFields, poll_watcher),
      connect_route("/filesystem.Filesystem/RemoveWatcher", "e2bRemoveWatcher", Style::unary,
                    kWatcherFields, remove_watcher),
  };
}

}  // namespace carrel::frontends::e2b
