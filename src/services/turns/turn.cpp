#include "services/turns/turn.h"

#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "services/conversations/notice_inbox.h"
#include "services/tools/survey.h"
#include "services/turns/harness/harnesses.h"
#include "services/views/views.h"

namespace carrel::turns {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeToCancel = 1s;
constexpr auto kTimeForAccount = 2min;
// A harness can answer as soon as it has the model's last event, before we have the stream's end.
constexpr auto kTimeForModelToEnd = 1s;

}  // namespace

Turn::Turn(Parts parts, std::shared_ptr<TurnSlot> turn_slot, std::shared_ptr<TurnLog> log,
           TurnSetup turn_setup)
    : parts_(std::move(parts)),
      turn_slot_(std::move(turn_slot)),
      log_(std::move(log)),
      turn_setup_(std::move(turn_setup)),
      stop_(std::make_shared<tools::CallState>(services().loop)),
      changed_(services().loop) {}

void Turn::fail_with(const Failure& failure) {
  if (is_stopped() || has_ended_) return;
  if (!is_paused_) log_->add_failure(failure);
  is_let_go_ = is_paused_;
  stop_->cancel();
  changed_.notify();
}

void Turn::cancel(const Details& by) {
  if (is_stopped() || has_ended_) return;
  log_->add("cancel", members_of(by));
  stop_->cancel();
  changed_.notify();
}

void Turn::start_budget() {
  const std::chrono::milliseconds time = turn_setup_.plan.budget.time;
  tokens_before_ = log_->outcome().usage().tokens();
  time_limit_.emplace(services().loop, time, [this, time] {
    if (latest_fault_) {
      Failure fault = *latest_fault_;
      fault.error.message +=
          concat("; it was tried again until the turn's ", format_duration(time), " ran out");
      return fail_with(fault);
    }
    const std::string cause = concat("had not finished after ", format_duration(time),
                                     ", and was ended with all that it had started");
    Error error = log_->outcome().is_checking()
                      ? Error{Code::timed_out, concat("the check had not finished when the turn's ",
                                                      format_duration(time), " ran out")}
                  : agent_ ? agent_->failure(cause, Code::timed_out)
                           : Error{Code::timed_out, concat("the turn could not begin within ",
                                                           format_duration(time))};
    error.hint = "the files and the events so far are kept; --timeout or budget.time allows more";
    fail_with(error);
  });
}

void Turn::check_pulse() {
  if (is_paused_ || has_ended_) return;
  log_->record_heartbeat();
  if (const Result<> valid = services().tokens.recheck(turn_setup_.who); !valid)
    fail_with(valid.error());
  if (answer_ && !answer_->value()) agent_->check_pulse();
}

Task<> Turn::ended() {
  const std::shared_ptr<Turn> self = shared_from_this();
  while (turn_slot_->turn == self) co_await changed_.wait();
}

std::shared_ptr<SandboxHandle> Turn::maintenance_handle() const {
  return services().conversations.revisit(principal(), key(), sandbox_->guest());
}

// The model is told by its next briefing. The end of a whole sandbox has a notice of its own.
void Turn::tell_of_ended_processes(Agent& agent) {
  const std::shared_ptr<LiveSandbox> guest = agent.guest();
  if (key().id.empty() || !guest || !guest->alive()) return;
  const std::optional<std::string> ending = agent.take_untold_ending();
  if (!ending) return;
  log_->add("notice", notice_json({.id = random_id(),
                                   .reason = Reason::processes_ended,
                                   .text = concat(*ending,
                                                  ", so any processes that the agent had left "
                                                  "running were ended. Files are kept.")}));
}

Task<Result<tools::Catalogue>> Turn::gather_tools() {
  tools::ToolCall call{.tool_session = turn_setup_.tool_session.get(),
                       .who = &turn_setup_.who,
                       .state = stop_,
                       .is_patient = true};
  CARREL_CO_TRY(tools::Catalogue catalogue, co_await tools::survey(&call));
  const auto is_needed = [](const tools::MissingTool& each) { return !each.is_optional; };
  if (std::ranges::none_of(catalogue.missing, is_needed)) {
    CARREL_CO_TRY(sandbox_, co_await call.sandbox());
    if (!sandbox_->enforcer().in_force().network.observes_denials())
      log_->add("denials_unobserved", {});
    // All that the model is told must be of the sandbox as it now runs.
    CARREL_CO_TRY(catalogue, co_await tools::survey(&call));
  }
  for (const tools::MissingTool& each : catalogue.missing)
    log_->add(
        "missing_tool",
        {{"name", each.name}, {"reason", to_utf8(each.reason)}, {"optional", each.is_optional}});
  const auto lacking = std::ranges::find_if(catalogue.missing, is_needed);
  if (lacking == catalogue.missing.end()) co_return catalogue;
  sandbox_.reset();
  if (call.held) co_await turn_setup_.tool_session->take_back(call.held);
  const bool is_running =
      catalogue.facts().state == ConversationState::running && !(call.held && !call.held->alive());
  const auto is_unmounted = [](const BundleState& each) { return !each.content; };
  co_return fail(
      Code::tool_unavailable,
      concat("the tool ", quote(lacking->name), " is missing: ", lacking->reason),
      concat("no model was asked; mend it, or list it in tools.optional",
             is_running && std::ranges::any_of(catalogue.facts().bundles->all(), is_unmounted)
                 ? ". The running sandbox gets its bundles anew after `carrel sleep`"
                 : ""));
}

Task<> Turn::gather_notices(Briefing* briefing) {
  const NoticeInbox inbox{&services().conversations, &turn_setup_.who,
                          turn_setup_.tool_session->target().conversation};
  std::vector<Notice> for_user = unstored_notices(*sandbox_, Audience::user);
  briefing->notices = unstored_notices(*sandbox_, Audience::model);
  if (inbox.conversation) {
    for_user = co_await pending_notices(inbox, Audience::user);
    unacknowledged_ = briefing->notices = co_await pending_notices(inbox, Audience::model);
  }
  for (const Notice& notice : for_user) log_->add("notice", notice_json(notice));
}

Task<Result<>> Turn::find_agent(const tools::Catalogue* catalogue, Briefing* briefing,
                                bool goes_on) {
  const Plan& plan = turn_setup_.plan;
  const SandboxFacts& facts = catalogue->facts();
  const std::string setup =
      stable_hash(concat(plan.harness, wire::encode(plan.command),
                         plan.model ? join(plan.model->conditions(), " ") + plan.model->name : "",
                         wire::encode(plan.directory), wire::encode(plan.variables),
                         wire::encode(command_variables({}, facts.environment, *facts.image,
                                                        facts.environment.boundary)),
                         json_text(listed_json(*catalogue, true))));
  const std::shared_ptr<Agent> earlier = turn_slot_->agent;
  // Every harness makes up a result for a call that its process did not live to finish.
  const bool serves =
      !goes_on && earlier && earlier->can_serve(setup, principal(), *sandbox_->guest());
  // What it met between turns is not this turn's. And repeats fold within a command, which this one
  // goes on being.
  if (serves) std::ignore = sandbox_->enforcer().denial_tracker().take(earlier->link().channel());
  if (!serves && earlier) {
    earlier->end("was started anew for a turn with other settings or tools, or for another caller");
    tell_of_ended_processes(*earlier);
  }
  services().event_log.tap(key(), [this](std::string_view type, const Details& details) {
    log_->add(type, members_of(details));
    if (log_->is_overfull()) fail_with(agent_->failure(std::string(kFloods)));
  });
  agent_ = turn_slot_->agent = serves ? earlier : std::make_shared<Agent>(setup, principal(), plan);
  if (serves) co_return Result<>();

  briefing->was_restarted = earlier && earlier->is_in(*sandbox_->guest());
  Agent::Start start{maintenance_handle(), plan, nullptr, goes_on};
  if (plan.profile != nullptr) {
    CARREL_CO_TRY(start.files, co_await harness_files(&parts_.bundles, plan.profile));
  }
  CARREL_CO_TRY(const std::string remembered, co_await agent_->start(&start, &stop_->cancellation));
  std::string files = stable_hash(sandbox_->disk());
  const std::string so_far = transcript_of(log_->events(), files);
  briefing->earlier = co_await parts_.recall(log_.get(), remembered, files);
  if (goes_on) briefing->earlier += concat(briefing->earlier.empty() ? "" : "\n\n", so_far);
  co_return Result<>();
}

Task<> Turn::let_model_settle() {
  const auto deadline = Clock::now() + kTimeForModelToEnd;
  while (!model_requests_.empty() && !is_stopped() && Clock::now() < deadline)
    co_await changed_.wait_until(deadline);
}

Task<Result<std::string>> Turn::converse(std::vector<std::string> texts) {
  answer_ = agent_->prompt(texts);
  while (!answer_->value() && !is_stopped()) {
    if (owes_outcome_) {
      co_await pause();
    } else {
      co_await changed_.wait();
    }
  }
  // Whatever it has to say now rests on a result that nobody gave.
  if (is_paused_ || (!client_calls_.empty() && answer_->value() && *answer_->value())) let_go();
  CARREL_CO_CHECK(stop_->cancellation.check());
  co_await let_model_settle();
  const Result<json::object>& said = *answer_->value();
  if (!said) co_return std::unexpected(agent_->failure(said.error().message));
  co_return text_at(&*said, "stopReason");
}

Task<Result<>> Turn::have_agent_work(std::vector<std::string> texts) {
  CARREL_CO_TRY(const std::string reason, co_await converse(texts));
  // With no request of its own to judge it by, to have fetched them is all that can be asked.
  if (turn_setup_.plan.profile == nullptr && agent_->has_fetched_tools() &&
      log_->outcome().usage().requests == 0) {
    note_delivery();
    if (reason == "end_turn" && !turn_setup_.plan.model)
      acknowledge_notices([](const Notice& /*notice*/) { return true; });
  }
  std::ignore = sandbox_->enforcer().denial_tracker().take(agent_->link().channel());
  log_->add("stop", {{"reason", data_excerpt(reason, 100)}});
  co_return Result<>();
}

Task<> Turn::ask_for_account() {
  gives_account_ = true;
  const std::vector<std::string> texts{account_prompt(log_->outcome().denials())};
  log_->add("account", {});
  updates_->end_message();
  const Timer limit(services().loop, kTimeForAccount, [this] {
    fail_with(agent_->failure("gave no account in time", Code::timed_out));
  });
  const Result<std::string> stopped = co_await converse(texts);
  if (!stopped) fail_with(stopped.error());
}

Task<Result<>> Turn::work(std::optional<std::string> prompt, std::string instructions) {
  CARREL_CO_TRY(const tools::Catalogue catalogue, co_await gather_tools());
  for (const json::value& tool : listed_json(catalogue, true))
    listed_.push_back(text_at(tool.if_object(), "name"));
  CARREL_CO_CHECK(co_await check_directory());
  Briefing briefing{.turn = log_->row().id,
                    .instructions = std::move(instructions),
                    .check = turn_setup_.plan.check.command};
  co_await gather_notices(&briefing);
  CARREL_CO_CHECK(co_await find_agent(&catalogue, &briefing, !prompt));
  CARREL_CO_CHECK(stop_->cancellation.check());

  const Profile* profile = turn_setup_.plan.profile;
  updates_.emplace(*log_, profile != nullptr ? &profile->data : nullptr, listed_);
  agent_->link().listen({.on_update =
                             [this](const json::object& update) {
                               if (!is_stopped()) updates_->take(update);
                               if (log_->is_overfull()) agent_->end(std::string(kFloods));
                             },
                         .on_change = [this] { changed_.notify(); }});
  log_->add("prompted", {{"files", stable_hash(sandbox_->disk())}});
  const std::vector<std::string> texts{briefing_text(briefing, catalogue),
                                       prompt.value_or(continuation_prompt())};
  CARREL_CO_CHECK(co_await have_agent_work(texts));
  CARREL_CO_CHECK(co_await run_checks());
  if (log_->outcome().is_blocked() && !log_->outcome().failure_of_agent())
    co_await ask_for_account();
  co_return Result<>();
}

// Whatever ended the sandbox may have taken its files too.
Task<Error> Turn::with_fate_of_files(Error error) {
  if (!sandbox_ || sandbox_->alive() || key().id.empty()) co_return error;
  const auto notices =
      co_await services().conversations.notices(&turn_setup_.who, key().id, Audience::user);
  if (!notices && notices.error().code == Code::not_found)
    co_return Error{Code::not_found, "the conversation was removed during the turn",
                    "its files and its events went with it"};
  const auto is_new_loss = [this](const Notice& notice) {
    return notice.reason == Reason::sandbox_reset && notice.generation >= sandbox_->generation();
  };
  if (notices && std::ranges::any_of(*notices, is_new_loss))
    error.hint = "the sandbox was reset, so the turn's files are gone; its events are kept";
  co_return error;
}

Task<> Turn::finish() {
  has_ended_ = true;
  time_limit_.reset();
  const bool was_answered = answer_ && answer_->value();
  // A moment, so that it can put its history in order. One that waits for a client would make up a
  // result.
  const bool waits_for_client = is_paused_ || !client_calls_.empty();
  if (answer_ && !was_answered && !waits_for_client) {
    agent_->ask_to_cancel();
    model_cutoff_.cancel();
    co_await answer_->wait(nullptr, Clock::now() + kTimeToCancel);
  }
  const bool has_history = answer_ && answer_->value() && agent_->is_alive() && !waits_for_client;
  if (has_history && !key().id.empty() && sandbox_)
    std::ignore = co_await agent_->leave_bookmark(maintenance_handle(), log_->row().id);
  if (agent_ && agent_->is_alive() && sandbox_)
    std::ignore = sandbox_->enforcer().denial_tracker().take(agent_->link().channel());
  const bool may_stay =
      was_answered && !waits_for_client && !cut_short_ && is_delivered_ && !key().id.empty();
  if (agent_ && !may_stay) agent_->end("was ended with its turn");
  // A paused turn's events end with its outcome, so there this is told when it goes on.
  const bool concludes = !is_let_go_ || owes_outcome_;
  if (agent_ && concludes) tell_of_ended_processes(*agent_);
  if (answer_) agent_->link().listen({});
  model_cutoff_.cancel();
  changed_.notify();
  while (!model_requests_.empty()) co_await changed_.wait();
  services().event_log.tap(key(), nullptr);
  sandbox_.reset();
  turn_setup_.tool_session.reset();
  if (concludes) co_await log_->conclude();
}

Task<> Turn::run(std::shared_ptr<Turn> self, std::optional<std::string> prompt,
                 std::string instructions) {
  self->start_budget();
  const Result<> worked = co_await self->work(std::move(prompt), std::move(instructions));
  self->cut_short_ = self->is_stopped();
  if (!worked && !self->is_stopped()) {
    const Error error = co_await self->with_fate_of_files(worked.error());
    self->fail_with(error);
  }
  co_await self->finish();
  // In the same moment as the outcome shows, so that its reader can begin the next turn.
  self->turn_slot_->turn.reset();
  self->changed_.notify();
}

}  // namespace carrel::turns
