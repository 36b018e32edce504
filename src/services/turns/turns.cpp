#include "services/turns/turns.h"

#include "lib/base/text.h"
#include "services/turns/harness/harnesses.h"
#include "services/turns/model/model_gateway.h"

namespace carrel::turns {

// All of Turns but the beginning of one, which is in activating.cpp.
namespace {

constexpr int64_t kMostRecalledTurns = 200;
constexpr size_t kLongestRecollection = size_t{96} << 10U;
constexpr int64_t kMostListedTurns = 100'000;

std::unexpected<Error> no_such_turn(const std::string& id) {
  return fail(
      Code::not_found,
      id.empty() ? "the conversation has had no turn" : concat("there is no turn ", quote(id)),
      "`carrel turns ID` lists them");
}

}  // namespace

std::shared_ptr<TurnSlot> Turns::turn_slot_of(const ConversationKey& key) {
  std::shared_ptr<TurnSlot>& turn_slot = turn_slots_[key];
  if (!turn_slot) turn_slot = std::make_shared<TurnSlot>(services().loop);
  return turn_slot;
}

std::shared_ptr<Turn> Turns::turn_at(const ConversationKey& key) const {
  const auto found = turn_slots_.find(key);
  return found != turn_slots_.end() ? found->second->turn : nullptr;
}

// A turn's events quote its commands and their output.
Task<Result<ConversationKey>> Turns::check_access(Who who, std::string conversation) {
  CARREL_CO_TRY(const ConversationView view,
                co_await services().conversations.find(who, std::move(conversation)));
  CARREL_CO_CHECK(require_shell(*who));
  co_return view.stored.key();
}

Task<Result<std::shared_ptr<TurnLog>>> Turns::read(db::StoredTurn row) {
  services().event_log.flush();
  CARREL_CO_TRY(const std::vector<AuditEvent> events,
                co_await store_.list_turn_events(row.conversation, row.id));
  co_return std::make_shared<TurnLog>(log_parts(), row, events);
}

Task<Result<std::shared_ptr<TurnLog>>> Turns::load(TurnSlot* turn_slot, ConversationKey key,
                                                   std::string id) {
  if (turn_slot->turn && (id.empty() || turn_slot->turn->log()->row().id == id))
    co_return turn_slot->turn->log();
  std::optional<db::StoredTurn> row;
  if (id.empty()) {
    CARREL_CO_TRY(const auto latest, co_await store_.list_turns(key, 1));
    if (!latest.empty()) row = latest.front();
  } else {
    CARREL_CO_TRY(row, co_await store_.find_turn(key, id));
  }
  if (!row) co_return nullptr;
  CARREL_CO_TRY(const std::shared_ptr<TurnLog> log, co_await read(*row));
  if (row->state != db::StoredTurn::State::open) co_return log;
  // Its row says that it runs, and nobody gives it a heartbeat.
  const bool has_outcome =
      !log->events().empty() && text_at(&log->events().back(), "type") == "outcome";
  if (!has_outcome && log->outcome().status() != TurnStatus::paused) {
    log->add_failure({{Code::harness_failed,
                       concat("the daemon ended during the turn, whose last heartbeat was at ",
                              format_time(row->heartbeat_ms)),
                       "the files and the events so far are kept"},
                      true});
  }
  co_await log->conclude();
  co_return log;
}

Task<Result<>> Turns::open() {
  CARREL_CO_TRY(const std::vector<db::StoredTurn> left, co_await store_.open_turns());
  for (const db::StoredTurn& row : left) {
    const std::shared_ptr<TurnSlot> turn_slot = turn_slot_of(row.conversation);
    CARREL_CO_CHECK(co_await load(turn_slot.get(), row.conversation, row.id));
  }
  co_return Result<>();
}

Task<Result<std::shared_ptr<TurnLog>>> Turns::find(Who who, std::string conversation,
                                                   std::string id) {
  CARREL_CO_TRY(const ConversationKey key, co_await check_access(who, std::move(conversation)));
  const std::shared_ptr<TurnSlot> turn_slot = turn_slot_of(key);
  const Mutex::Lock lock = co_await turn_slot->mutex.lock();
  CARREL_CO_TRY(std::shared_ptr<TurnLog> log, co_await load(turn_slot.get(), key, id));
  if (!log) co_return no_such_turn(id);
  co_return log;
}

Task<Result<std::vector<db::StoredTurn>>> Turns::list(Who who, std::string conversation) {
  CARREL_CO_TRY(const ConversationKey key, co_await check_access(who, std::move(conversation)));
  co_return co_await store_.list_turns(key, kMostListedTurns);
}

Task<Result<std::shared_ptr<TurnLog>>> Turns::cancel(Who who, std::string conversation,
                                                     std::string id) {
  CARREL_CO_TRY(const ConversationKey key, co_await check_access(who, std::move(conversation)));
  const std::shared_ptr<TurnSlot> turn_slot = turn_slot_of(key);
  const Mutex::Lock lock = co_await turn_slot->mutex.lock();
  CARREL_CO_TRY(const std::shared_ptr<TurnLog> log, co_await load(turn_slot.get(), key, id));
  if (!log) co_return no_such_turn(id);
  if (const std::shared_ptr<Turn> turn = turn_slot->turn; turn && turn->log() == log) {
    turn->cancel(asked_by(*who));
    co_await turn->ended();
  }
  if (log->outcome().status() == TurnStatus::paused) {
    log->add("cancel", members_of(asked_by(*who)));
    co_await log->conclude();
  }
  co_return log;
}

void Turns::interrupt(const Authority& who, const TurnLog& log) {
  const std::shared_ptr<Turn> turn = turn_at(log.row().conversation);
  if (turn && turn->log().get() == &log && !turn->is_paused()) turn->cancel(asked_by(who));
}

Task<std::string> Turns::recall(const TurnLog* current, std::string after, std::string files) {
  if (current->row().conversation.id.empty()) co_return "";
  const auto rows = co_await store_.list_turns(current->row().conversation, kMostRecalledTurns + 2);
  std::deque<std::string> told;
  size_t size = 0;
  for (const db::StoredTurn& row : rows.value_or(std::vector<db::StoredTurn>())) {
    if (row.id == after) break;
    if (row.id == current->row().id) continue;
    const auto log = co_await read(row);
    const std::string text =
        log ? transcript_of((*log)->events(), files) : "(A turn could not be read.)";
    if (std::ssize(told) == kMostRecalledTurns ||
        (!told.empty() && size + text.size() > kLongestRecollection)) {
      told.emplace_front("(Earlier turns are left out.)");
      break;
    }
    size += text.size();
    if (!text.empty()) told.push_front(data_excerpt(text, 2 * kLongestRecollection));
  }
  if (!rows) told.emplace_back("(The record could not be read.)");
  co_return join(told, "\n\n");
}

tools::TurnHooks Turns::turn_hooks_for(const ShimConnection& visit) {
  const std::shared_ptr<Turn> turn = turn_at(visit.key);
  const auto turn_slot = turn_slots_.find(visit.key);
  if (!visit.principal || !visit.principal->is_agent || turn_slot == turn_slots_.end() ||
      !turn_slot->second->agent)
    return {};
  tools::TurnHooks turn_hooks;
  turn_hooks.on_listed = turn_slot->second->agent->watch_shim();
  if (!turn || !turn->takes_client_tools()) return turn_hooks;
  turn_hooks.answer = [this, key = visit.key](std::string call, std::string tool,
                                              json::value arguments, Cancellation* cancellation) {
    return ask_application(turn_at(key), std::move(call), std::move(tool), std::move(arguments),
                           cancellation);
  };
  return turn_hooks;
}

Task<Result<tools::ToolResult>> Turns::ask_application(std::shared_ptr<Turn> turn, std::string call,
                                                       std::string tool, json::value arguments,
                                                       Cancellation* cancellation) {
  if (!turn || !turn->takes_client_tools())
    co_return fail(Code::tool_unavailable, "no turn is under way whose caller could answer");
  co_return co_await turn->await_client(std::move(call), std::move(tool), std::move(arguments),
                                        cancellation);
}

Task<> Turns::serve_model(ShimConnection visit) {
  return serve_model_connection(&services().loop, &services().web, visit.channel,
                                turn_slot_of(visit.key));
}

void Turns::check_time() {
  std::erase_if(turn_slots_, [](const auto& each) {
    const std::shared_ptr<TurnSlot>& turn_slot = each.second;
    const std::shared_ptr<LiveSandbox> guest =
        turn_slot->agent ? turn_slot->agent->guest() : nullptr;
    return turn_slot.use_count() == 1 && !turn_slot->turn && !(guest && guest->alive());
  });
  for (const auto& [key, turn_slot] : turn_slots_) {
    if (turn_slot->turn) turn_slot->turn->check_pulse();
  }
}

Task<> Turns::close() {
  closed_ = true;
  std::vector<std::shared_ptr<Turn>> turns;
  for (const auto& [key, turn_slot] : turn_slots_) {
    if (turn_slot->turn) turns.push_back(turn_slot->turn);
  }
  for (const auto& turn : turns)
    turn->fail_with(Error{Code::harness_failed, "the daemon was stopped during the turn",
                          "the files and the events so far are kept"});
  for (const auto& turn : turns) co_await turn->ended();
}

}  // namespace carrel::turns
