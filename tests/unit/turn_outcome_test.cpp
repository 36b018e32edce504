// clang-format off
#include "support.h"
#include <rapidcheck/gtest.h>
// clang-format on

#include "services/turns/turn_log.h"

namespace carrel::turns {
namespace {

// Events as the daemon records them, with the type in front.
using Events = std::vector<std::string>;

constexpr auto kDelivered = R"(tools_delivered {"tools":3})";
constexpr auto kStopped = R"(stop {"reason":"end_turn"})";
constexpr auto kAccount = "account {}";
constexpr auto kCancelled = R"(cancel {"by":"owner"})";
constexpr auto kPaused = R"(pause {"call":"c1","tool":"connect","arguments":{"n":[1.5,-2,null]}})";

std::string resumed(bool is_live) {
  return concat(R"(resume {"by":"owner","call":"c1","result":"ok","is_error":false,"live":)",
                is_live ? "true}" : "false}");
}

std::string failed(std::string_view code, bool retryable) {
  return concat(R"(failure {"error":{"code":")", code, R"(","message":"m","hint":"h","retryable":)",
                retryable ? "true}}" : "false}}");
}

std::string requested(int status, bool is_main = true, bool is_abandoned = false) {
  return concat(R"(model_request {"api":"openai","attempts":1,"input_tokens":100,)",
                R"("output_tokens":20,"estimated":false,"duration_ms":4,"status":)", status,
                R"(,"main":)", is_main ? "true" : "false", R"(,"abandoned":)",
                is_abandoned ? "true" : "false",
                status == 200 ? "" : R"(,"error":{"code":"model_error","message":"m","hint":"h",)",
                status == 200   ? "}"
                : status == 401 ? R"("retryable":false}})"
                                : R"("retryable":true}})");
}

constexpr auto kCalledTool = R"(model_request {"status":200,"main":true,"calls_tools":true})";

std::string checked(int status, bool is_retried = false) {
  return concat(R"(check {"output":"","exit_code":)", status, R"(,"retried":)",
                is_retried ? "true}" : "false}");
}

std::string denied(std::string_view kind, std::string_view target, bool quiet = false) {
  return concat(R"(denial {"kind":")", kind, R"(","target":")", target, R"(","quiet":)",
                quiet ? "true" : "false", R"(,"requested":false,"remedy":"allow it","call":"c2"})");
}

std::string widened(std::string_view kind, std::string_view target, std::string_view except = "") {
  return concat(R"(widened {"kind":")", kind, R"(","target":")", target, R"(","except":")", except,
                R"(","by":"owner","approval":"a1"})");
}

std::string decided(std::string_view kind, std::string_view target, std::string_view status) {
  return concat(R"(approval {"id":"a1","kind":")", kind, R"(","target":")", target,
                R"(","status":")", status, R"(","reason":"to go on"})");
}

// `shuts` and `opens` have a letter for each thing denied. They are the test's own account of the
// rules, and share nothing with Denials.
struct Happening {
  std::string event;
  std::string_view shuts = "";
  std::string_view opens = "";
};

std::vector<Happening> happenings() {
  return {
      {denied("path", "/repo/a.txt"), "a"},
      {denied("path", "/repo/.git/config"), "g"},
      {denied("path", "/repository"), "r"},
      {denied("network", "pypi.test:443"), "w"},
      {denied("network", "pypi.test:22"), "s"},
      {denied("tool", "deploy"), "d"},
      {R"(unlisted {"call":"c2","denials":3,"blocks":true,"failed_connections":0})", "u"},
      {R"(unlisted {"call":"c2","denials":3,"blocks":false,"failed_connections":1})"},
      {denied("network", "pypi.test:443", true)},
      {denied("path", "/repo/a.txt", true)},
      {widened("path", "/repo", "/repo/.git"), "", "a"},
      {widened("path", "/repo/.git/config"), "", "g"},
      {widened("path", "/repository"), "", "r"},
      {widened("network", "pypi.test"), "", "w"},
      {widened("network", "pypi.test:22"), "", "s"},
      {widened("network", "deploy")},
      {decided("tool", "deploy", "approved"), "", "d"},
      {decided("tool", "deploy", "pending")},
      {decided("tool", "deploy", "denied")},
      {decided("tool", "/repo/a.txt", "approved")},
      {decided("path", "/repo/a.txt", "approved")},
      {R"(tool_call {"call":"c2","tool":"Write","kind":"harness","arguments":"/repo/a.txt"})"},
      {R"(tool_result {"call":"c2","tool":"Write","kind":"harness","result":"ok","output":""})"},
      {R"(tool_result {"call":"c2","tool":"deploy","kind":"bundle","result":"ok","output":"up"})"},
      {R"(tool_result {"call":"c3","tool":"request_access","kind":"builtin","result":"ok"})"},
      {R"(tool_result {"call":"c4","tool":"widened","kind":"path","result":"approved"})"},
      {R"(text {"text":"All is \"done\" \u0000\u20ac\n","message":0})"},
      {R"(text {"text":" and more","message":1})"},
      {R"(thought {"text":"Hm.","message":0})"},
      {R"(missing_tool {"name":"tasks_*","reason":"it is down","optional":true})"},
      {R"(notice {"id":"n1","reason":"sandbox_reset","audience":"user","text":"gone"})"},
      {requested(200)},
  };
}

Events turning_points() {
  return {kDelivered,     kStopped,       R"(stop {"reason":"refusal"})",
          kAccount,       kCancelled,     kPaused,
          resumed(true),  resumed(false), failed("harness_failed", true),
          requested(401), requested(429), requested(500, false)};
}

template <class T>
std::vector<T> drawn_from(const std::vector<T>& pool, std::string_view choices) {
  std::vector<T> drawn;
  for (const char choice : choices)
    drawn.push_back(pool[static_cast<uint8_t>(choice) % pool.size()]);
  return drawn;
}

std::string type_of(const std::string& event) { return event.substr(0, event.find(' ')); }

json::object details_of(const std::string& event) {
  return must(parse_json(event.substr(event.find(' ')), event)).as_object();
}

Outcome outcome_of(const Events& events) {
  Outcome folded;
  for (const std::string& event : events) {
    json::object whole = details_of(event);
    whole["type"] = type_of(event);
    folded.take(whole);
  }
  return folded;
}

TEST(TurnOutcome, CancelledComesBeforePausedBlockedFailedAndCompleted) {
  const std::string denial = denied("path", "/ro/x");
  const std::string died = failed("harness_failed", true);
  const std::vector<std::pair<Events, std::string>> rows{
      {{kDelivered}, "running "},
      {{kDelivered, kStopped}, "completed "},
      {{kStopped}, "retryable_failure tools_not_delivered"},
      {{kDelivered, requested(401), kStopped}, "fatal_failure model_error"},
      {{kDelivered, requested(429), kStopped}, "retryable_failure model_error"},
      {{kDelivered, requested(401), died}, "fatal_failure model_error"},
      {{requested(401, false), kStopped}, "fatal_failure model_error"},
      {{kDelivered, died, failed("timed_out", false)}, "retryable_failure harness_failed"},
      {{kDelivered, R"(stop {"reason":"refusal"})"}, "fatal_failure model_refused"},
      {{kDelivered, R"(stop {"reason":"max_tokens"})"}, "fatal_failure budget_exceeded"},
      {{kDelivered, R"(stop {"reason":"cancelled"})"}, "retryable_failure harness_failed"},
      {{kDelivered, denial, died}, "blocked permission_required"},
      {{kDelivered, denial, kStopped, kAccount, widened("path", "/ro")},
       "blocked permission_required"},
      {{kDelivered, requested(200), requested(500, false), kStopped}, "completed "},
      {{kDelivered, kCalledTool, requested(500, false), kStopped}, "retryable_failure model_error"},
      {{kDelivered, kCalledTool, requested(500, false), requested(200), kStopped}, "completed "},
      {{kDelivered, kStopped, "check_started {}"}, "running "},
      {{kDelivered, denial, kStopped, checked(0)}, "completed "},
      {{kDelivered, denial, kStopped, checked(1)}, "blocked permission_required"},
      {{kDelivered, kStopped, checked(1)}, "fatal_failure check_failed"},
      {{kDelivered, kStopped, checked(1, true), kStopped, checked(0)}, "completed "},
      {{kDelivered, kStopped, checked(1, true), requested(429), kStopped},
       "retryable_failure model_error"},
      {{kDelivered, requested(401), kStopped, checked(0)}, "fatal_failure model_error"},
      {{kStopped, checked(0)}, "retryable_failure tools_not_delivered"},
      {{denial, kPaused}, "paused "},
      {{denial, kPaused, resumed(false), kDelivered, kStopped}, "blocked permission_required"},
      {{kDelivered, kPaused, died}, "retryable_failure harness_failed"},
      {{denial, died, kPaused, kCancelled}, "cancelled "},
  };
  for (const auto& [events, want] : rows) {
    const json::object shown = outcome_of(events).members();
    EXPECT_EQ(text_at(&shown, "status") + " " + text_at(&shown, "reason"), want)
        << join(events, "\n");
  }
}

TEST(TurnOutcome, ItsTextIsTheLastMessageAndTheAccount) {
  const json::object shown =
      outcome_of({R"(text {"text":"Let me see.","message":0})",
                  R"(text {"text":"All ","message":1})", R"(text {"text":"done.\n","message":1})",
                  kStopped, kAccount, R"(text {"text":"I could not write.","message":2})"})
          .members();
  EXPECT_EQ(text_at(&shown, "text"), "All done.\n\nI could not write.");
}

RC_GTEST_PROP(TurnProperties, OnlyAnApprovalOfItsTargetLiftsADenial, (const std::string& choices)) {
  Events events{kDelivered};
  std::string shut;
  for (const Happening& each : drawn_from(happenings(), choices.substr(0, 24))) {
    events.push_back(each.event);
    shut += each.shuts;
    std::erase_if(shut, [&](char letter) { return each.opens.contains(letter); });
    events.emplace_back(kStopped);
    const std::string status(turn_status_name(outcome_of(events).status()));
    RC_ASSERT(status == std::string(shut.empty() ? "completed" : "blocked"));
    events.pop_back();
  }
}

RC_GTEST_PROP(TurnProperties, NothingElseClearsADenial,
              (const std::string& before, const std::string& after, uint8_t which)) {
  Events pool = turning_points();
  Events denials;
  for (const Happening& each : happenings()) {
    if (each.opens.empty()) (each.shuts.empty() ? pool : denials).push_back(each.event);
  }
  Events events = drawn_from(pool, before.substr(0, 4));
  events.push_back(denials[which % denials.size()]);
  for (const std::string& event : drawn_from(pool, after.substr(0, 8))) events.push_back(event);
  events.insert(events.end(), {resumed(false), kDelivered, requested(200), kStopped});
  const TurnStatus status = outcome_of(events).status();
  RC_ASSERT(status == TurnStatus::blocked || status == TurnStatus::cancelled);
}

RC_GTEST_PROP(TurnProperties, CompletingTakesTheToolsAndAGoodLastAnswer,
              (const std::string& choices)) {
  const Events pool{
      kDelivered,     resumed(true),  resumed(false),        requested(200),
      requested(401), requested(500), requested(200, false), requested(200, true, true)};
  Events events;
  bool has_tools = false;
  bool is_failing = false;
  bool gave_up = false;
  for (const std::string& event : drawn_from(pool, choices.substr(0, 16))) {
    if (event == kDelivered) has_tools = true;
    if (event == requested(200)) is_failing = gave_up = false;
    if (event == requested(200, true, true)) gave_up = true;
    if (event == requested(401) || event == requested(500)) is_failing = true;
    if (event == resumed(false)) has_tools = is_failing = gave_up = false;
    events.insert(events.end(), {event, kStopped});
    const bool completed = outcome_of(events).status() == TurnStatus::completed;
    RC_ASSERT(completed == (has_tools && !is_failing && !gave_up));
    events.pop_back();
  }
}

Events every_event() {
  Events all;
  for (const Happening& each : happenings()) all.push_back(each.event);
  for (const std::string& event : turning_points()) all.push_back(event);
  return all;
}

std::string shown_of(const Outcome& folded) { return json_text(folded.members()); }

class TurnLogs : public testing::Test {
 protected:
  TurnLog::Parts parts() { return {loop_, event_log_, turns_}; }

  static void record(TurnLog& log, const Events& events) {
    for (const std::string& event : events) {
      const json::object details = details_of(event);
      if (type_of(event) == "text") {
        log.add_words("text", text_at(&details, "text"), details.at("message").as_int64());
      } else {
        log.add(type_of(event), details);
      }
    }
  }

  Task<> fetch(const TurnLog* log, std::vector<AuditEvent>* stored) {
    auto found = co_await turns_.list_turn_events(log->row().conversation, log->row().id);
    *stored = must(std::move(found));
  }

  db::Sqlite with_conversation() const {
    auto database = must(db::open_database(base_ / "carrel.db"));
    must(database.script(R"(
      INSERT INTO conversations (tenant, id, environment, provider, image, disk, generation, created_ms)
      VALUES ('default', 'chat', 'default', 'local', 'host', '', 1, 1))"));
    return database;
  }

  TemporaryFolder base_;
  Loop loop_;
  Metrics metrics_;
  db::Executor store_{loop_, with_conversation()};
  db::TurnQueries turns_{store_};
  EventLog event_log_{loop_, store_, metrics_};
};

TEST_F(TurnLogs, TheLiveOutcomeIsTheOneReadBack) {
  EXPECT_TRUE(rc::check([this](const std::string& choices) {
    const Events events = drawn_from(every_event(), choices.substr(0, 24));
    TurnLog live(parts(), {.id = "t1"});
    record(live, events);
    live.add("outcome", live.outcome().members());
    std::vector<AuditEvent> stored;
    for (const json::object& event : live.events())
      stored.push_back({std::ssize(stored) + 1, 0, text_at(&event, "type"), json_text(event)});
    TurnLog again(parts(), live.row());
    loop_.run(again.load(stored));
    RC_ASSERT(shown_of(live.outcome()) == shown_of(outcome_of(events)));
    RC_ASSERT(shown_of(again.outcome()) == shown_of(live.outcome()));
  }));
}

// The secret is any piece of the events themselves, which is the worst that one can be.
TEST_F(TurnLogs, NoChoiceOfSecretChangesTheOutcomeOrTheModelsWords) {
  Events pool = every_event();
  pool.insert(pool.end(), {checked(0), checked(1), R"(text {"text":"import ollama","message":2})"});
  const auto result_of = [this](const Events& events) {
    TurnLog log(parts(), {.id = "t1"});
    record(log, events);
    log.add("outcome", log.outcome().members());
    return json_text(log.events().back().at("status")) + shown_of(log.outcome());
  };
  for (size_t round = 0; round < 18; round += 3) {
    EXPECT_TRUE(rc::check([&](const std::string& choices) {
      Events events = drawn_from(pool, choices.substr(0, 12));
      events.insert(events.end(), {kDelivered, kStopped});
      const std::string plain = result_of(events);
      const std::string source = *rc::gen::elementOf(events) + plain.substr(0, 40);
      std::vector<Mask> masks;
      for (size_t at = 0; at < source.size(); ++at) {
        const std::string secret = source.substr(at, kShortestMasked + round);
        if (!is_unguessable(secret)) masks.emplace_back(secret);
      }
      RC_ASSERT(result_of(events) == plain);
    }));
  }
}

TEST_F(TurnLogs, TheDatabaseGivesBackEveryEventAsItWas) {
  const Events events = every_event();
  TurnLog live(parts(), {{"default", "chat"}, "t1", "pi"});
  record(live, events);
  loop_.run(live.conclude());
  std::vector<AuditEvent> stored;
  loop_.run(fetch(&live, &stored));
  TurnLog again(parts(), live.row());
  loop_.run(again.load(stored));
  EXPECT_EQ(stored.size(), events.size() + 1);
  EXPECT_TRUE(again.events() == live.events());
  EXPECT_EQ(json_text(again.outcome_json()), json_text(live.outcome_json()));
}

}  // namespace
}  // namespace carrel::turns
