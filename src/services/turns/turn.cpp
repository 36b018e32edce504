#include "services/turns/turn.h"

#include "lib/async/catching.h"
#include "lib/async/log.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/text/excerpt.h"
#include "sandbox/live_changes.h"
#include "services/conversations/notice_inbox.h"
#include "services/tools/survey.h"
#include "services/turns/check.h"
#include "services/turns/harness/harnesses.h"
#include "services/views/change_views.h"
#include "services/views/views.h"

namespace carrel::turns {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeForAccount = 2min;
// A harness can answer as soon as it has the model's last event, before the daemon sees the end of
// the stream.
constexpr auto kTimeForModelToEnd = 1s;
// A model's parallel tool calls arrive one by one, so a pause waits this long to collect them.
constexpr auto kTimeForSiblings = 50ms;

}  // namespace

Turn::Turn(Parts parts, std::shared_ptr<TurnSlot> slot, std::shared_ptr<TurnLog> log,
           TurnSetup setup)
    : parts_(std::move(parts)),
      slot_(std::move(slot)),
      turn_{parts_.gateway.parts(), std::move(log), std::move(setup)} {}

void Turn::start_budget() {
  const std::chrono::milliseconds time = turn_.setup.plan.budget.time;
  meter_.restart_budget();
  time_limit_.emplace(turn_.services.loop, time, [this, time] {
    if (meter_.faults().latest()) {
      Failure fault = *meter_.faults().latest();
      fault.error.message +=
          concat("; it was tried again until the turn's ", format_duration(time), " ran out");
      return turn_.fail_with(fault);
    }
    const std::string cause = concat("had not finished after ", format_duration(time),
                                     ", and was ended with all that it had started");
    Error error = turn_.log->outcome().is_checking()
                      ? Error{Code::timed_out, concat("the check had not finished when the turn's ",
                                                      format_duration(time), " ran out")}
                  : turn_.agent ? turn_.agent->failure(cause, Code::timed_out)
                                : Error{Code::timed_out, concat("the turn could not begin within ",
                                                                format_duration(time))};
    error.hint = "the files and the events so far are kept; --timeout or budget.time allows more";
    turn_.fail_with(error);
  });
}

void Turn::check_heartbeat() {
  if (turn_.is_paused || turn_.has_ended()) return;
  turn_.log->record_heartbeat();
  if (const Result<> valid = turn_.services.tokens.recheck(turn_.setup.who); !valid)
    turn_.fail_with(valid.error());
  if (answer_ && !answer_->value()) turn_.agent->check_heartbeat();
}

Task<> Turn::ended() {
  const std::shared_ptr<Turn> self = shared_from_this();
  while (slot_->turn == self) co_await turn_.changed->wait();
}

Task<Result<tools::Catalogue>> Turn::gather_tools() {
  tools::ToolCall call{.tool_session = turn_.setup.tool_session.get(),
                       .who = &turn_.setup.who,
                       .state = turn_.stop,
                       .is_patient = true};
  CARREL_CO_TRY(tools::Catalogue catalogue, co_await tools::survey(&call));
  const auto is_needed = [](const tools::MissingTool& each) { return !each.is_optional; };
  if (std::ranges::none_of(catalogue.missing, is_needed)) {
    CARREL_CO_TRY(turn_.sandbox, co_await call.sandbox());
    if (const std::string failure = turn_.sandbox->guest()->service_failure; !failure.empty()) {
      turn_.sandbox.reset();
      co_return fail(Code::setup_failed, failure,
                     "no model was asked; mend the service, and in a conversation run `carrel "
                     "sleep` to start it again");
    }
    if (!turn_.sandbox->enforcer().in_force().network.observes_denials())
      turn_.log->add("denials_unobserved", {});
    // Survey again, so that the model is told about the sandbox that is now running.
    CARREL_CO_TRY(catalogue, co_await tools::survey(&call));
  }
  for (const tools::MissingTool& each : catalogue.missing)
    turn_.log->add(
        "missing_tool",
        {{"name", each.name}, {"reason", to_utf8(each.reason)}, {"optional", each.is_optional}});
  const auto lacking = std::ranges::find_if(catalogue.missing, is_needed);
  if (lacking == catalogue.missing.end()) co_return catalogue;
  turn_.sandbox.reset();
  if (call.held) co_await turn_.setup.tool_session->take_back(call.held);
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
  const NoticeInbox inbox{&turn_.services.notices, &turn_.setup.who,
                          turn_.setup.tool_session->target().conversation};
  std::vector<Notice> for_user = unstored_notices(*turn_.sandbox, Audience::user);
  briefing->notices = unstored_notices(*turn_.sandbox, Audience::model);
  if (inbox.conversation) {
    for_user = co_await pending_notices(inbox, Audience::user);
    briefing->notices = co_await pending_notices(inbox, Audience::model);
    meter_.expect_notices(briefing->notices);
  }
  for (const Notice& notice : for_user) turn_.log->add("notice", notice_json(notice));
}

Task<Result<>> Turn::find_agent(const tools::Catalogue* catalogue, Briefing* briefing,
                                bool goes_on) {
  const Plan& plan = turn_.setup.plan;
  const bool is_reused = keeper_.choose(*catalogue, goes_on, *briefing);
  turn_.services.event_log.tap(turn_.key(), [this](std::string_view type, const Details& details) {
    turn_.log->add(type, members_of(details));
    turn_.fail_if_flooded();
  });
  if (is_reused) co_return Result<>();

  Agent::Start start{turn_.maintenance_handle(), plan, nullptr, goes_on};
  if (plan.profile != nullptr) {
    CARREL_CO_TRY(start.files, co_await harness_files(&parts_.bundles, plan.profile));
  }
  CARREL_CO_TRY(const std::string remembered,
                co_await turn_.agent->start(&start, &turn_.stop->cancellation));
  std::string files = stable_hash(turn_.sandbox->disk());
  const std::string so_far = transcript_of(turn_.log->events(), files);
  briefing->earlier = co_await parts_.recall(turn_.log.get(), remembered, files);
  if (goes_on) briefing->earlier += concat(briefing->earlier.empty() ? "" : "\n\n", so_far);
  co_return Result<>();
}

Task<> Turn::let_model_settle() {
  const auto deadline = Clock::now() + kTimeForModelToEnd;
  while (!meter_.is_idle() && !turn_.is_stopped() && Clock::now() < deadline)
    co_await turn_.changed->wait_until(deadline);
}

Task<> Turn::pause() {
  if (!turn_.is_paused) {
    const auto deadline = Clock::now() + kTimeForSiblings;
    while (Clock::now() < deadline && !turn_.is_stopped())
      co_await turn_.changed->wait_until(deadline);
    if (!turn_.is_stopped())
      std::ignore = co_await turn_.agent->leave_bookmark(turn_.maintenance_handle(), "");
    if (turn_.is_stopped()) co_return;
    turn_.is_paused = true;
    time_limit_.reset();
    turn_.sandbox.reset();
  }
  client_calls_.note_outcome_given();
  co_await turn_.log->conclude();
}

bool Turn::can_resume(const Plan& plan) const {
  const Plan& own = turn_.setup.plan;
  const bool same_model = own.model.has_value() == plan.model.has_value() &&
                          (!own.model || (own.model->conditions() == plan.model->conditions() &&
                                          own.model->name == plan.model->name));
  return turn_.is_paused && !turn_.is_stopped() && turn_.agent->is_alive() &&
         turn_.agent->guest() && same_model && own.harness == plan.harness;
}

void Turn::resume(const TurnRequest::Resume& answer, TurnSetup setup) {
  const std::shared_ptr<LiveSandbox> guest = turn_.agent->guest();
  turn_.setup.who = std::move(setup.who);
  turn_.is_interactive = setup.tool_session->target().interactive;
  turn_.agent->reassign(turn_.principal());
  client_calls_.answer(answer);
  if (client_calls_.owes_outcome()) return;
  turn_.is_paused = false;
  turn_.setup.plan = std::move(setup.plan);
  std::ranges::move(setup.masks, std::back_inserter(turn_.setup.masks));
  if (guest)
    turn_.sandbox = turn_.services.conversations.revisit(turn_.principal(), turn_.key(), guest);
  start_budget();
}

Task<Result<std::string>> Turn::converse(std::vector<std::string> texts) {
  answer_ = turn_.agent->prompt(texts);
  while (!answer_->value() && !turn_.is_stopped()) {
    if (client_calls_.owes_outcome()) {
      co_await pause();
    } else {
      co_await turn_.changed->wait();
    }
  }
  // Anything that the harness says now rests on a tool result that nobody gave.
  if (turn_.is_paused || (!client_calls_.empty() && answer_->value() && *answer_->value()))
    turn_.end_harness();
  CARREL_CO_CHECK(turn_.stop->cancellation.check());
  co_await let_model_settle();
  const Result<json::object>& said = *answer_->value();
  if (!said) co_return std::unexpected(turn_.agent->failure(said.error().message));
  co_return text_at(&*said, "stopReason");
}

Task<Result<>> Turn::have_agent_work(std::vector<std::string> texts) {
  CARREL_CO_TRY(const std::string reason, co_await converse(texts));
  // A custom harness that made no model request cannot be checked further, so fetching the tools
  // counts as delivery.
  if (turn_.setup.plan.profile == nullptr && turn_.agent->has_fetched_tools() &&
      turn_.log->outcome().usage().requests == 0) {
    meter_.note_delivery();
    if (reason == "end_turn" && !turn_.setup.plan.model)
      meter_.acknowledge_notices([](const Notice& /*notice*/) { return true; });
  }
  std::ignore = turn_.sandbox->enforcer().denial_tracker().take(turn_.agent->link().channel());
  turn_.log->add("stop", {{"reason", data_excerpt(reason, 100)}});
  co_return Result<>();
}

Task<> Turn::ask_to_explain_denials() {
  turn_.phase = TurnContext::Phase::accounting;
  const std::vector<std::string> texts{account_prompt(turn_.log->outcome().denials())};
  turn_.log->add("account", {});
  turn_.updates->end_message();
  const Timer limit(turn_.services.loop, kTimeForAccount, [this] {
    turn_.fail_with(turn_.agent->failure("gave no account in time", Code::timed_out));
  });
  const Result<std::string> stopped = co_await converse(texts);
  if (!stopped) turn_.fail_with(stopped.error());
}

Task<Result<>> Turn::work(std::optional<std::string> prompt, std::string instructions) {
  CARREL_CO_TRY(const tools::Catalogue catalogue, co_await gather_tools());
  std::vector<std::string> listed;
  for (const json::value& tool : listed_json(catalogue, true))
    listed.push_back(text_at(tool.if_object(), "name"));
  meter_.expect_tools(listed);
  CARREL_CO_CHECK(co_await check_directory(&turn_));
  Briefing briefing{.turn = turn_.log->row().id,
                    .instructions = std::move(instructions),
                    .check = turn_.setup.plan.check.command};
  co_await gather_notices(&briefing);
  CARREL_CO_CHECK(co_await find_agent(&catalogue, &briefing, !prompt));
  CARREL_CO_CHECK(turn_.stop->cancellation.check());

  if (prompt && has_review_mount(*turn_.sandbox))
    CARREL_CO_CHECK(co_await save_checkpoint(turn_.sandbox.get()));

  const Profile* profile = turn_.setup.plan.profile;
  turn_.updates.emplace(*turn_.log, profile != nullptr ? &profile->data : nullptr, listed);
  turn_.agent->link().listen({.on_update =
                                  [this](const json::object& update) {
                                    if (!turn_.is_stopped()) turn_.updates->take(update);
                                    if (turn_.log->is_overfull())
                                      turn_.agent->end(std::string(kFloods));
                                  },
                              .on_change = [this] { turn_.changed->notify(); }});
  turn_.log->add("prompted", {{"files", stable_hash(turn_.sandbox->disk())}});
  const std::vector<std::string> texts{briefing_text(briefing, catalogue),
                                       prompt.value_or(continuation_prompt())};
  CARREL_CO_CHECK(co_await have_agent_work(texts));
  while (!plan().check.command.empty() && !turn_.log->outcome().failure_of_agent()) {
    CARREL_CO_TRY(const std::optional<std::string> complaint, co_await run_check(&turn_));
    if (!complaint) break;
    turn_.updates->end_message();
    const std::vector<std::string> again{*complaint};
    CARREL_CO_CHECK(co_await have_agent_work(again));
  }
  if (turn_.log->outcome().is_blocked() && !turn_.log->outcome().failure_of_agent())
    co_await ask_to_explain_denials();
  co_return Result<>();
}

// If the sandbox has ended, adds to the error whether its files were lost too.
Task<Error> Turn::with_fate_of_files(Error error) {
  if (!turn_.sandbox || turn_.sandbox->alive() || turn_.key().id.empty()) co_return error;
  const auto notices =
      co_await turn_.services.notices.pending(&turn_.setup.who, turn_.key().id, Audience::user);
  if (!notices && notices.error().code == Code::not_found)
    co_return Error{Code::not_found, "the conversation was removed during the turn",
                    "its files and its events went with it"};
  const auto is_new_loss = [this](const Notice& notice) {
    return notice.reason == Reason::sandbox_reset &&
           notice.generation >= turn_.sandbox->generation();
  };
  if (notices && std::ranges::any_of(*notices, is_new_loss))
    error.hint = "the sandbox was reset, so the turn's files are gone; its events are kept";
  co_return error;
}

Task<Result<>> Turn::record_changes() {
  const std::shared_ptr<SandboxHandle> sandbox = turn_.sandbox;
  const std::vector<std::string> remarks = co_await sandbox->settle();
  for (const std::string& remark : remarks) turn_.log->add("git", {{"message", to_utf8(remark)}});
  if (!has_review_mount(*sandbox)) co_return Result<>();
  CARREL_CO_TRY(const wire::ChangeReport report,
                co_await read_changes(sandbox.get(), wire::ChangesCall::Action::list));
  json::object summary = change_summary_json(report.changes);
  summary["commits"] = report.has_unapplied_commits;
  summary["conversation"] = turn_.key().id;
  json::object event;
  event["changes"] = std::move(summary);
  turn_.log->add("changes", std::move(event));
  co_return Result<>();
}

Task<> Turn::finish(bool was_cut_short) {
  turn_.phase = TurnContext::Phase::ending;
  time_limit_.reset();
  const Result<> dismissed = co_await catching(keeper_.dismiss(answer_, was_cut_short));
  if (!dismissed && turn_.agent) turn_.agent->end("met " + dismissed.error().message);
  // A paused turn's events must end with its outcome, so ended processes are reported when it
  // resumes.
  const bool concludes = !turn_.is_harness_ended || client_calls_.owes_outcome();
  if (turn_.agent && concludes) keeper_.tell_of_ended_processes(*turn_.agent);
  if (answer_) turn_.agent->link().listen({});
  meter_.cutoff().cancel();
  turn_.changed->notify();
  while (!meter_.is_idle()) co_await turn_.changed->wait();
  if (turn_.sandbox && concludes) {
    const Result<> recorded = co_await catching(record_changes());
    if (!recorded)
      turn_.log->add("changes_unknown", {{"message", to_utf8(recorded.error().message)}});
  }
  turn_.services.event_log.tap(turn_.key(), nullptr);
  turn_.sandbox.reset();
  turn_.setup.tool_session.reset();
  if (concludes) co_await turn_.log->conclude();
}

Task<> Turn::run(std::shared_ptr<Turn> self, std::optional<std::string> prompt,
                 std::string instructions) {
  self->start_budget();
  const Result<> worked = co_await catching(self->work(std::move(prompt), std::move(instructions)));
  const bool was_cut_short = self->turn_.is_stopped();
  if (!worked && !was_cut_short) {
    const Error error = co_await self->with_fate_of_files(worked.error());
    self->fail_with(error);
  }
  const Result<> finished = co_await catching(self->finish(was_cut_short));
  if (!finished) {
    log_error("could not finish a turn: " + finished.error().message);
    // Neither may call into this turn once it has gone.
    self->turn_.services.event_log.tap(self->turn_.key(), nullptr);
    if (self->answer_) self->turn_.agent->link().listen({});
  }
  // Free the slot before the outcome's readers run, so that they can start the next turn at once.
  self->slot_->turn.reset();
  self->turn_.changed->notify();
}

}  // namespace carrel::turns
