#include "frontends/http/paging.h"
#include "lib/base/text.h"
#include "services/views/views.h"

namespace carrel::frontends::http {
namespace {

using Type = Parameter::Type;

constexpr int64_t kEventsAtOnce = 500;
constexpr auto kWorkOfRead = std::chrono::microseconds(500);

constexpr auto kListQuery = std::to_array<Parameter>({
    kPaging[0],
    kPaging[1],
    {"state", Type::string, false, "`empty`, `running` or `asleep`."},
    {"environment", Type::string, false, "Its name."},
    {"search", Type::string, false, "A part of the id, in either case."},
    {"all_tenants", Type::boolean, false, "For an admin: every tenant's, by tenant and id."},
    kTenantParameter,
});

Handled list(Exchange* x) {
  CARREL_CO_TRY(const Page page, page_asked(*x));
  Conversations::Listing listing{{"", page.after},
                                 page.limit + 1,
                                 x->query.flag("all_tenants"),
                                 x->query.text("state"),
                                 x->query.text("environment"),
                                 x->query.text("search")};
  if (std::ranges::count(std::array{"", "empty", "running", "asleep"}, listing.state) == 0)
    co_return fail(Code::invalid_request, concat(quote(listing.state), " is no state"),
                   "use empty, running or asleep");
  KeyOf key = [](const json::object& item) { return text_at(&item, "id"); };
  if (listing.in_all_tenants) {
    // A space works as the separator: tenant names have none, and all their characters sort after
    // it.
    key = [](const json::object& item) {
      return text_at(&item, "tenant") + " " + text_at(&item, "id");
    };
    const size_t space = page.after.find(' ');
    listing.after = {page.after.substr(0, space), page.after.substr(space + 1)};
  }
  CARREL_CO_TRY(const auto views, co_await x->conversations().list(x->who(), listing));
  co_return co_await reply_page(x, "conversations", each_json(views, conversation_json), key);
}

constexpr auto kMakeFields = std::to_array<Parameter>({
    {"environment", Type::string, false,
     "A stored environment's name. A new conversation's default is `default`."},
});

Handled make(Exchange* x) {
  EnvironmentChoice environment;
  if (x->body.has("environment")) environment = x->body.text("environment");
  CARREL_CO_TRY(const auto made, co_await x->conversations().make(x->who(), x->id(), environment));
  co_return co_await x->response.reply(conversation_json(made.view), made.is_new ? 201 : 200);
}

constexpr auto kRemoveConversationQuery = std::to_array<Parameter>({operations::kGiveUpChanges});

Handled remove(Exchange* x) {
  CARREL_CO_CHECK(co_await x->conversations().remove(x->who(), x->id(), x->query.flag("force")));
  co_return co_await x->response.reply_empty();
}

constexpr auto kAcknowledgeFields = std::to_array<Parameter>({
    {"ids", Type::string_list, true,
     "The notices that were delivered. Those that are no longer pending are ignored."},
});

Handled acknowledge(Exchange* x) {
  CARREL_CO_TRY(const size_t count,
                co_await x->services().notices.acknowledge(x->who(), x->id(), x->body.list("ids")));
  json::object body;
  body["acknowledged"] = count;
  co_return co_await x->response.reply(body);
}

Handled follow_events(Exchange* x, int64_t after) {
  x->is_lasting = true;
  const std::shared_ptr<EventLog::Feed> feed =
      x->services().event_log.follow({x->who()->scope.tenant, x->id()});
  x->cancellation.when_cancelled([feed] { feed->changed.notify(); });
  CARREL_CO_CHECK(co_await x->response.begin_events());
  for (;;) {
    co_await x->services().budgets.pace_tenant(x->who()->scope.tenant, kWorkOfRead);
    const uint64_t batches = feed->batches;
    const EventRange range{after, kEventsAtOnce};
    CARREL_CO_TRY(const auto events, co_await x->conversations().events(x->who(), x->id(), range));
    for (const AuditEvent& event : events) {
      CARREL_CO_CHECK(x->cancellation.check());
      CARREL_CO_CHECK(
          co_await x->response.send_event(event.type, trail_event_json(event), concat(event.seq)));
      after = event.seq;
    }
    CARREL_CO_CHECK(x->cancellation.check());
    // A batch that was written during the read woke nobody, so wait only if there was none.
    if (std::ssize(events) < kEventsAtOnce && batches == feed->batches)
      co_await feed->changed.wait();
  }
}

constexpr auto kEventsQuery = std::to_array<Parameter>(
    {kPaging[0],
     kPaging[1],
     {"order", Type::string, false,
      "`oldest` (the default) or `newest` first. A stream is always oldest first."}});

Handled list_events(Exchange* x) {
  CARREL_CO_TRY(const Page page, page_asked(*x));
  const std::string_view resumed = x->head().header("last-event-id");
  const auto after = parse_unsigned(!resumed.empty()     ? resumed
                                    : page.after.empty() ? "0"
                                                         : std::string_view(page.after));
  if (!after || *after > INT64_MAX) {
    co_return fail(Code::invalid_request,
                   "the cursor or Last-Event-ID is not one that this server gave",
                   "pass it on as it is");
  }
  const std::string order = x->query.optional_text("order").value_or("oldest");
  if (order != "oldest" && (order != "newest" || x->wants_events()))
    co_return fail(Code::invalid_request, concat("events cannot come in the order ", quote(order)),
                   "use `oldest`, or `newest` for a page");
  if (x->wants_events()) co_return co_await follow_events(x, static_cast<int64_t>(*after));
  const EventRange range{static_cast<int64_t>(*after), static_cast<int64_t>(page.limit) + 1,
                         order == "newest"};
  CARREL_CO_TRY(auto events, co_await x->conversations().events(x->who(), x->id(), range));
  const bool has_more = events.size() > page.limit;
  if (has_more) events.pop_back();
  json::object body;
  body["events"] = each_json(events, trail_event_json);
  body["next_cursor"] = has_more ? json::value(to_hex(concat(events.back().seq))) : json::value();
  co_return co_await x->response.reply(body);
}

}  // namespace

std::vector<Route> conversation_routes() {
  return {
      {.method = "GET",
       .path = "/v1/conversations",
       .operation = "listConversations",
       .summary = "List the tenant's conversations that this token may use, by id.",
       .query = kListQuery,
       .gives = "ConversationList",
       .handle = list},
      {.method = "PUT",
       .path = "/v1/conversations/{id}",
       .operation = "putConversation",
       .summary = "Make a conversation, unless it exists. Starts no sandbox.",
       .makes_conversation = true,
       .fields = kMakeFields,
       .statuses = "200 201",
       .gives = "Conversation",
       .handle = make},
      {.method = "DELETE",
       .path = "/v1/conversations/{id}",
       .operation = "deleteConversation",
       .summary = "End its processes, and delete its files, snapshots, notices and events.",
       .needs = Needs::shell,
       .gives_up_files = true,
       .query = kRemoveConversationQuery,
       .statuses = "204",
       .handle = remove},
      {.method = "POST",
       .path = "/v1/conversations/{id}/notices/ack",
       .operation = "acknowledgeNotices",
       .summary = "Say that notices have been delivered.",
       .fields = kAcknowledgeFields,
       .gives = "Acknowledged",
       .handle = acknowledge},
      {.method = "GET",
       .path = "/v1/conversations/{id}/events",
       .operation = "listEvents",
       .summary = "Read the audit trail, or follow it as a stream that Last-Event-ID resumes.",
       .needs = Needs::shell,
       .query = kEventsQuery,
       .gives = "EventList",
       .streams = "Event",
       .handle = list_events},
  };
}

}  // namespace carrel::frontends::http
