#include "frontends/common/turn_views.h"
#include "frontends/http/paging.h"
#include "frontends/http/route.h"
#include "lib/base/text.h"
#include "services/conversations/notice_inbox.h"
#include "services/turns/harness/harnesses.h"

namespace carrel::frontends::http {

// Turns and harnesses. A turn goes on when its caller's connection ends.
namespace {

Result<std::optional<size_t>> last_event_seen(const Exchange& x) {
  const std::string_view header = x.head().header("last-event-id");
  if (header.empty()) return std::nullopt;
  if (const auto seq = parse_unsigned(header)) return *seq;
  return fail(Code::invalid_request, "Last-Event-ID is not one that this server gave",
              "pass it on as it is");
}

// A write succeeds as soon as the kernel has it, even if the client closed long before.
Task<> acknowledge_if_arrived(Exchange* x, const json::object* outcome) {
  const std::vector<Notice> notices = notices_in(*outcome);
  if (notices.empty()) co_return;
  const NoticeInbox inbox = x->inbox();
  const bool arrived = co_await x->socket()->delivered();
  if (arrived) co_await acknowledge(inbox, notices);
}

Handled send_event_of_turn(Exchange* x, const json::object* event) {
  return x->response.send_event(text_at(event, "type"), *event,
                                concat(event->at("seq").to_number<uint64_t>()));
}

Handled activate(Exchange* x, turns::TurnRequest request) {
  CARREL_CO_TRY(const std::optional<size_t> seen, last_event_seen(*x));
  auto activating = x->services().turns.activate(x->who(), std::move(request));
  CARREL_CO_TRY(const turns::Following following, co_await std::move(activating));
  x->response.add_header("Carrel-Turn", following.log->row().id);
  following.log->wake_when(x->cancellation);
  if (x->wants_events()) CARREL_CO_CHECK(co_await x->response.begin_events());
  // Last-Event-ID applies only to an activation that is sent again, since a new activation's events
  // cannot have been seen.
  size_t position = seen && !following.is_new ? std::min(*seen, following.last.value_or(SIZE_MAX))
                                              : following.position;
  for (;; ++position) {
    const json::object* event = co_await following.log->next(position, &x->cancellation);
    CARREL_CO_CHECK(x->cancellation.check());
    if (event == nullptr)
      co_return fail(Code::invalid_request, "Last-Event-ID is past the turn's last event",
                     "pass it on as it is");
    const bool is_outcome = text_at(event, "type") == "outcome";
    if (x->response.sends_events()) CARREL_CO_CHECK(co_await send_event_of_turn(x, event));
    if (!is_outcome) continue;
    if (!x->response.sends_events()) CARREL_CO_CHECK(co_await x->response.reply(*event));
    co_await acknowledge_if_arrived(x, event);
    co_return Result<>();
  }
}

Handled post_turn(Exchange* x) {
  turns::TurnRequest request{.target = x->target()};
  CARREL_CO_CHECK(take_fields(x->body, request));
  auto activating = activate(x, std::move(request));
  co_return co_await std::move(activating);
}

Handled post_result(Exchange* x) {
  turns::TurnRequest request{.target = x->target()};
  CARREL_CO_CHECK(take_fields(x->body, request));
  request.resume = {x->path.at("call"), x->body.value("result"), x->body.flag("is_error")};
  auto activating = activate(x, std::move(request));
  co_return co_await std::move(activating);
}

Handled get_turn(Exchange* x) {
  CARREL_CO_TRY(const std::optional<size_t> seen, last_event_seen(*x));
  CARREL_CO_TRY(const auto log,
                co_await x->services().turns.find(x->who(), x->id(), x->path.at("turn")));
  if (!x->wants_events()) co_return co_await x->response.reply(turn_json(*log));
  x->is_lasting = true;
  log->wake_when(x->cancellation);
  CARREL_CO_CHECK(co_await x->response.begin_events());
  for (size_t position = seen.value_or(0);; ++position) {
    const json::object* event = co_await log->next(position, &x->cancellation);
    if (event == nullptr) co_return x->cancellation.check();
    CARREL_CO_CHECK(co_await send_event_of_turn(x, event));
  }
}

Handled list_turns(Exchange* x) {
  CARREL_CO_TRY(const Page page, page_asked(*x));
  CARREL_CO_TRY(const auto rows, co_await x->services().turns.list(x->who(), x->id()));
  json::array items;
  // An outcome has the agent's last message, which can be long.
  constexpr size_t kMostRoomForPage = size_t{16} << 20U;
  std::vector<Budgets::Lease> rooms;
  size_t taken = 0;
  size_t number = parse_unsigned(page.after).value_or(0) + 1;
  for (; number <= rows.size() && items.size() < page.limit && taken < kMostRoomForPage; ++number) {
    const db::StoredTurn& row = rows[rows.size() - number];
    Budgets::Lease* room = &rooms.emplace_back();
    CARREL_CO_TRY(json::object outcome,
                  co_await x->services().turns.outcome_of(x->who(), row, room));
    taken += room->amount();
    items.push_back(turn_json(row, std::move(outcome)));
    items.back().as_object()["number"] = number;
  }
  const KeyOf key = [](const json::object& item) {
    const std::string digits = concat(item.at("number").to_number<uint64_t>());
    return std::string(19 - digits.size(), '0') + digits;
  };
  co_return co_await reply_page(x, "turns", std::move(items), key, number <= rows.size());
}

Handled put_harness(Exchange* x) {
  const ContentJob job{.variables = download_variables(), .cancellation = &x->cancellation};
  CARREL_CO_TRY(
      const json::object installed,
      co_await turns::install_harness(&x->services().bundles, x->who(), x->path.at("name"), job));
  co_return co_await x->response.reply(installed);
}

}  // namespace

std::vector<Route> turn_routes() {
  constexpr std::string_view kTurns = "/v1/conversations/{id}/turns";
  return {
      {.method = "POST",
       .path = kTurns,
       .operation = "activateTurn",
       .summary =
           "Run a turn, or resume one. Gives its outcome, or its events with the outcome last.",
       .needs = Needs::shell,
       .fields = turns::activation_fields(),
       .gives = "Outcome",
       .streams = "Event",
       .handle = post_turn},
      {.method = "GET",
       .path = kTurns,
       .operation = "listTurns",
       .summary = "List the turns, oldest first.",
       .needs = Needs::shell,
       .query = kPaging,
       .gives = "TurnList",
       .handle = list_turns},
      {.method = "GET",
       .path = "/v1/conversations/{id}/turns/{turn}",
       .operation = "getTurn",
       .summary = "Show a turn's outcome as it stands, or its events as a stream that "
                  "Last-Event-ID resumes.",
       .needs = Needs::shell,
       .gives = "Turn",
       .streams = "Event",
       .handle = get_turn},
      {.method = "POST",
       .path = "/v1/conversations/{id}/calls/{call}/result",
       .operation = "answerCall",
       .summary = "Give a client tool's result, so that its turn goes on.",
       .needs = Needs::shell,
       .fields = turns::result_fields(),
       .gives = "Outcome",
       .streams = "Event",
       .handle = post_result},
      {.method = "PUT",
       .path = "/v1/harnesses/{name}",
       .operation = "installHarness",
       .summary = "Download a harness's pinned packages, unless it is installed.",
       .needs = Needs::admin,
       .gives = "Harness",
       .handle = put_harness},
  };
}

}  // namespace carrel::frontends::http
