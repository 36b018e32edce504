#include "services/turns/turns.h"

#include "lib/base/text.h"
#include "services/turns/model/model_gateway.h"
#include "services/views/views.h"

namespace carrel::turns {
namespace {

constexpr int64_t kMostListedTurns = 100'000;

std::unexpected<Error> no_such_turn(const std::string& id) {
  return fail(
      Code::not_found,
      id.empty() ? "the conversation has had no turn" : concat("there is no turn ", quote(id)),
      "`carrel turns ID` lists them");
}

Task<Result<tools::ToolResult>> ask_application(std::shared_ptr<Turn> turn, std::string call,
                                                std::string tool, json::value arguments,
                                                Cancellation* cancellation) {
  if (!turn || !turn->takes_client_tools())
    co_return fail(Code::tool_unavailable, "no turn is under way whose caller could answer");
  co_return co_await turn->client_calls().ask(std::move(call), std::move(tool),
                                              std::move(arguments), cancellation);
}

}  // namespace

Task<Result<>> Turns::open() {
  CARREL_CO_TRY(const std::vector<db::StoredTurn> left, co_await records_.queries().open_turns());
  for (const db::StoredTurn& row : left) {
    const std::shared_ptr<TurnSlot> slot = records_.turn_slot_of(row.conversation);
    CARREL_CO_CHECK(co_await records_.load(slot.get(), row.conversation, row.id));
  }
  co_return Result<>();
}

Task<Result<Turns::LockedTurn>> Turns::lock_turn(Who who, std::string conversation,
                                                 std::string id) {
  CARREL_CO_TRY(const ConversationKey key,
                co_await records_.check_access(who, std::move(conversation)));
  LockedTurn locked{.slot = records_.turn_slot_of(key)};
  locked.lock = co_await locked.slot->mutex.lock();
  CARREL_CO_TRY(locked.log, co_await records_.load(locked.slot.get(), key, id));
  if (!locked.log) co_return no_such_turn(id);
  co_return locked;
}

Task<Result<std::shared_ptr<TurnLog>>> Turns::find(Who who, std::string conversation,
                                                   std::string id) {
  CARREL_CO_TRY(const LockedTurn locked,
                co_await lock_turn(who, std::move(conversation), std::move(id)));
  co_return locked.log;
}

Task<Result<std::vector<db::StoredTurn>>> Turns::list(Who who, std::string conversation) {
  CARREL_CO_TRY(const ConversationKey key,
                co_await records_.check_access(who, std::move(conversation)));
  co_return co_await records_.queries().list_turns(key, kMostListedTurns);
}

Task<Result<json::object>> Turns::outcome_of(Who who, db::StoredTurn row, Budgets::Lease* room) {
  CARREL_CO_TRY(*room, co_await records_.room_for(row, 1));
  const std::shared_ptr<Turn> live = records_.turn_at(row.conversation);
  if (row.state == db::StoredTurn::State::ended && !(live && live->log()->row().id == row.id)) {
    CARREL_CO_TRY(const auto last,
                  co_await records_.queries().last_turn_event(row.conversation, row.id));
    json::object stored = last && last->type == "outcome" ? event_json(*last) : json::object();
    // An outcome that was stored with fewer members than it has now is computed again.
    const auto is_stored = [&](const auto& member) { return stored.contains(member.key()); };
    if (std::ranges::all_of(Outcome().members(), is_stored)) co_return stored;
  }
  // The whole turn takes room of its own, which must not wait for this.
  *room = {};
  CARREL_CO_TRY(auto log, co_await find(who, row.conversation.id, row.id));
  json::object outcome = std::exchange(log, nullptr)->outcome_json();
  CARREL_CO_TRY(*room, co_await records_.room_for(row, 1));
  co_return outcome;
}

Task<Result<std::shared_ptr<TurnLog>>> Turns::cancel(Who who, std::string conversation,
                                                     std::string id) {
  CARREL_CO_TRY(const LockedTurn locked,
                co_await lock_turn(who, std::move(conversation), std::move(id)));
  const std::shared_ptr<TurnLog>& log = locked.log;
  if (const std::shared_ptr<Turn> turn = locked.slot->turn; turn && turn->log() == log) {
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
  const std::shared_ptr<Turn> turn = records_.turn_at(log.row().conversation);
  if (turn && turn->log().get() == &log && !turn->is_paused()) turn->cancel(asked_by(who));
}

tools::TurnHooks Turns::turn_hooks_for(const ShimConnection& connection) {
  const std::shared_ptr<Turn> turn = records_.turn_at(connection.key);
  const auto slot = records_.slots().find(connection.key);
  if (!connection.principal || !connection.principal->is_agent || slot == records_.slots().end() ||
      !slot->second->agent)
    return {};
  tools::TurnHooks hooks;
  hooks.on_listed = slot->second->agent->watch_shim();
  if (!turn || !turn->takes_client_tools()) return hooks;
  hooks.answer = [this, key = connection.key](std::string call, std::string tool,
                                              json::value arguments, Cancellation* cancellation) {
    return ask_application(records_.turn_at(key), std::move(call), std::move(tool),
                           std::move(arguments), cancellation);
  };
  return hooks;
}

Task<> Turns::serve_model(ShimConnection connection) {
  const auto find = [this, key = connection.key,
                     slot = records_.turn_slot_of(connection.key)](const net::Head& head) {
    if (std::shared_ptr<ModelSupervisor> agent = terminal_agents_.find(key, head)) return agent;
    return std::shared_ptr<ModelSupervisor>(slot->turn,
                                            slot->turn ? &slot->turn->meter() : nullptr);
  };
  return serve_model_connection(&gateway_.parts(), connection, find);
}

size_t Turns::count_running() {
  return std::ranges::count_if(records_.slots(), [](const auto& each) {
    return each.second->turn && !each.second->turn->is_paused();
  });
}

void Turns::check_time() {
  std::erase_if(records_.slots(), [](const auto& each) {
    const Lendable<TurnSlot>& slot = each.second;
    const std::shared_ptr<LiveSandbox> guest = slot->agent ? slot->agent->guest() : nullptr;
    return !slot.is_lent() && !slot->turn && !(guest && guest->alive());
  });
  for (const auto& [key, slot] : records_.slots()) {
    if (slot->turn) slot->turn->check_heartbeat();
  }
}

Task<> Turns::close() {
  starter_.close();
  std::vector<std::shared_ptr<Turn>> turns;
  for (const auto& [key, slot] : records_.slots()) {
    if (slot->turn) turns.push_back(slot->turn);
  }
  for (const auto& turn : turns)
    turn->fail_with(Error{Code::harness_failed, "the daemon was stopped during the turn",
                          "the files and the events so far are kept"});
  for (const auto& turn : turns) co_await turn->ended();
}

}  // namespace carrel::turns
