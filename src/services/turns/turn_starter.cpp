#include "services/turns/turn_starter.h"

#include "lib/base/text.h"
#include "services/turns/harness/harnesses.h"

namespace carrel::turns {
namespace {

Task<Result<tools::ToolResult>> never_called(std::string /*call*/, std::string /*tool*/,
                                             json::value /*arguments*/,
                                             Cancellation* /*cancellation*/) {
  co_return fail(Code::tool_unavailable, "a turn's own view of the tools only lists them");
}

std::optional<db::Activation> activation_of(const TurnRequest& request, const TurnLog& log) {
  if (request.activation_id.empty()) return std::nullopt;
  return db::Activation{request.activation_id, log.row().id, std::ssize(log.events())};
}

std::unexpected<Error> in_progress(const TurnLog& log, bool is_paused) {
  return fail(
      Code::turn_in_progress,
      concat("the turn ", log.row().id,
             is_paused ? " is paused, and waits for a client tool's result" : " is under way"),
      concat(is_paused ? "resume it" : "wait for it", ", or end it with `carrel cancel`"));
}

Result<> check_resumable(const TurnLog* log, const std::string& call) {
  // If the turn failed retryably after a result, the same result may be given again.
  if (log != nullptr && (log->outcome().is_pending(call) ||
                         (log->outcome().was_answered(call) &&
                          log->outcome().status() == TurnStatus::retryable_failure)))
    return {};
  if (log != nullptr && log->outcome().was_answered(call))
    return fail(Code::conflict, concat("the call ", quote(call), " has been answered already"),
                "send an activation_id, so that a request can be repeated");
  return fail(
      Code::not_found, concat("no call ", quote(call), " is pending"),
      "the latest turn's `pending` lists those that are; an earlier turn cannot be resumed");
}

}  // namespace

Task<Result<std::optional<Following>>> TurnStarter::repeat(TurnSlot* slot, ConversationKey key,
                                                           std::string activation) {
  CARREL_CO_TRY(const auto earlier, co_await records_.queries().find_activation(key, activation));
  if (!earlier) co_return std::nullopt;
  CARREL_CO_TRY(const std::shared_ptr<TurnLog> log,
                co_await records_.load(slot, key, earlier->turn));
  if (!log) co_return std::nullopt;
  const auto before = static_cast<size_t>(earlier->after);
  for (size_t i = before; i < log->events().size(); ++i) {
    const json::object& event = log->events()[i];
    if (text_at(&event, "type") != "outcome") continue;
    if (text_at(&event, "status") == turn_status_name(TurnStatus::retryable_failure))
      co_return std::nullopt;
    co_return Following{log, i, false, i};
  }
  co_return Following{log, before, false};
}

Task<Result<TurnSetup>> TurnStarter::admit(Who who, const TurnRequest* request,
                                           std::unique_ptr<tools::ToolSession> tool_session,
                                           const History* history) {
  const bool can_pause = request->can_pause && request->target.conversation;
  if (can_pause) tool_session->turn_hooks().answer = never_called;
  CARREL_CO_TRY(const SandboxFacts facts,
                co_await tool_session->facts(who, Conversations::Look::at_sources));
  GateFacts gate = gate_facts_for(*request, facts, *who, can_pause);
  if (history->row && request->harness.empty() && facts.environment.agent.harness.empty()) {
    CARREL_CO_TRY(const std::shared_ptr<TurnLog> last, co_await records_.read(*history->row));
    gate.last_harness = history->row->harness;
    if (!last->events().empty()) gate.last_model = text_at(&last->events().front(), "model");
  }
  gate.waiting = history->waiting;
  if (request->resume) gate.opening = &history->latest->events().front();
  for (const Profile& profile : profiles()) {
    if (is_installed(bundles_, profile)) gate.installed.insert(profile.name);
  }
  CARREL_CO_TRY(Plan plan, pass_gate(gate));
  std::vector<Mask> masks;
  if (plan.model) {
    CARREL_CO_CHECK(permit_for(*plan.model, gateway_.parts().secrets));
    masks = masks_for(*plan.model);
  }
  if (closed_) co_return daemon_stopping();
  CARREL_CO_CHECK(co_await tool_session->make_conversation(who, &facts));
  co_return TurnSetup{*who, std::move(plan), std::move(tool_session), std::move(masks)};
}

void TurnStarter::drive(const std::shared_ptr<TurnSlot>& slot, std::shared_ptr<TurnLog> log,
                        TurnSetup setup, std::optional<std::string> prompt,
                        std::string instructions) {
  const Turn::Parts parts{gateway_, bundles_,
                          [this](const TurnLog* current, std::string after, std::string files) {
                            return records_.recall(current, std::move(after), std::move(files));
                          }};
  const auto turn = slot->turn =
      std::make_shared<Turn>(parts, slot, std::move(log), std::move(setup));
  if (closed_) turn->fail_with(daemon_stopping().error());
  gateway_.parts().loop.spawn(Turn::run(turn, std::move(prompt), std::move(instructions)));
}

Task<Result<Following>> TurnStarter::begin(std::shared_ptr<TurnSlot> slot, TurnSetup* setup,
                                           const TurnRequest* request) {
  const db::StoredTurn row{.conversation = setup->tool_session->key(setup->who),
                           .id = random_id(),
                           .created_ms = unix_milliseconds()};
  const auto log = std::make_shared<TurnLog>(records_.log_parts(), row);
  const std::optional<db::Activation> activation = activation_of(*request, *log);
  json::object opening = members_of(asked_by(setup->who));
  opening["harness"] = setup->plan.harness;
  opening["prompt"] = *request->prompt;
  if (request->is_conversation_made_up) opening["conversation"] = row.conversation.id;
  if (!request->instructions.empty()) opening["instructions"] = request->instructions;
  // Store these so that a resume need not repeat them. Only the variables' names are stored,
  // because their values may be secrets.
  if (setup->plan.is_model_chosen) opening["model"] = setup->plan.model->name;
  if (setup->plan.directory != kWorkspace) opening["cwd"] = to_utf8(setup->plan.directory);
  if (!setup->plan.variables.empty())
    opening["env"] = array_of(variable_names(setup->plan.variables));
  if (const Check& check = setup->plan.check; !check.command.empty()) {
    opening["check"] = to_utf8(check.command);
    opening["check_retries"] = check.retries;
    if (masked(check.command) != check.command) opening["check_masked"] = true;
  }
  if (activation) opening["activation_id"] = activation->id;
  log->add("turn", std::move(opening));
  CARREL_CO_CHECK(co_await log->open(setup->plan.harness, activation));
  drive(slot, log, std::move(*setup), request->prompt, request->instructions);
  co_return Following{log, 0};
}

Task<Result<Following>> TurnStarter::resume(std::shared_ptr<TurnSlot> slot,
                                            std::shared_ptr<TurnLog> log, TurnSetup* setup,
                                            const TurnRequest* request) {
  // The outcome for a late tool call may still be being written, and must not be mistaken for this
  // activation's outcome.
  co_await log->concluded();
  const std::shared_ptr<Turn> waiting = slot->turn;
  const bool is_live = waiting && waiting->can_resume(setup->plan);
  if (waiting && !is_live) {
    waiting->end_harness();
    co_await waiting->ended();
  }
  const TurnRequest::Resume& answer = *request->resume;
  const Following following{log, log->events().size()};
  const std::optional<db::Activation> activation = activation_of(*request, *log);
  json::object event = members_of(asked_by(setup->who));
  event["call"] = answer.call;
  event["result"] = answer.result;
  event["is_error"] = answer.is_error;
  event["live"] = is_live;
  log->add("resume", std::move(event));
  auto opening = log->open(setup->plan.harness, activation);
  if (is_live) waiting->resume(answer, std::move(*setup));
  const Result<> opened = co_await std::move(opening);
  if (is_live && !opened) waiting->fail_with(opened.error());
  if (is_live) co_return following;
  CARREL_CO_CHECK(opened);
  if (log->outcome().has_pending()) {
    co_await log->conclude();
  } else {
    drive(slot, log, std::move(*setup), std::nullopt,
          text_at(&log->events().front(), "instructions"));
  }
  co_return following;
}

Task<Result<Following>> TurnStarter::activate(Who who, TurnRequest request) {
  CARREL_CO_CHECK(check_request(request));
  CARREL_CO_CHECK(require_conversation(*who, request.target.conversation));
  request.target.for_agent = true;
  if (request.resume) request.target.must_exist = true;
  // A throwaway sandbox would take the agent's changes with it.
  if (!request.target.conversation) {
    CARREL_CO_TRY(const SandboxFacts facts,
                  co_await gateway_.parts().conversations.describe(who, request.target));
    if (has_mount(facts.environment.boundary.mounts, MountMode::review)) {
      request.target.conversation = "run-" + random_id().substr(0, 8);
      request.is_conversation_made_up = true;
    }
  }
  auto tool_session =
      std::make_unique<tools::ToolSession>(gateway_, request.target, tools::Frontend::turn);
  const ConversationKey key = tool_session->key(*who);
  const std::shared_ptr<TurnSlot> slot = records_.turn_slot_of(key);
  const Mutex::Lock lock = co_await slot->mutex.lock();
  Result<ConversationKey> known = fail(Code::not_found, "");
  if (request.target.conversation) known = co_await records_.check_access(who, key.id);
  if (!known && (known.error().code != Code::not_found || request.target.must_exist))
    co_return std::unexpected(known.error());
  CARREL_CO_CHECK(require_shell(*who));

  if (known && !request.activation_id.empty()) {
    CARREL_CO_TRY(const std::optional<Following> repeated,
                  co_await repeat(slot.get(), key, request.activation_id));
    if (repeated) co_return *repeated;
  }
  if (slot->turn && (!slot->turn->is_paused() || !request.resume))
    co_return in_progress(*slot->turn->log(), slot->turn->is_paused());
  History history;
  if (slot->turn) history.waiting = slot->turn->plan();
  std::shared_ptr<TurnLog>& latest = history.latest;
  if (known) {
    CARREL_CO_TRY(const auto rows, co_await records_.queries().list_turns(key, 1));
    if (!rows.empty()) history.row = rows.front();
    if (request.resume || (!rows.empty() && rows.front().state != db::StoredTurn::State::ended)) {
      CARREL_CO_TRY(latest, co_await records_.load(slot.get(), key, ""));
    }
  }
  if (!request.resume && latest && latest->outcome().has_pending())
    co_return in_progress(*latest, true);
  if (request.resume) CARREL_CO_CHECK(check_resumable(latest.get(), request.resume->call));
  if (request.resume && request.harness.empty()) request.harness = latest->row().harness;

  auto admitting = admit(who, &request, std::move(tool_session), &history);
  CARREL_CO_TRY(TurnSetup setup, co_await std::move(admitting));
  if (request.resume) co_return co_await resume(slot, latest, &setup, &request);
  co_return co_await begin(slot, &setup, &request);
}

}  // namespace carrel::turns
