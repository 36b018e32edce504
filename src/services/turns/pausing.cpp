#include "lib/base/text.h"
#include "services/turns/turn.h"

namespace carrel::turns {

// The part of Turn that waits for the caller's application. While the harness lives it stays in its
// call, and gets the real result. If it goes, the stored events are all that a later one needs.
namespace {

// Calls that a model makes side by side arrive one after another.
constexpr auto kTimeForSiblings = std::chrono::milliseconds(50);
constexpr size_t kMostPending = 64;
constexpr size_t kLargestClientArguments = size_t{1} << 20U;

}  // namespace

Task<Result<tools::ToolResult>> Turn::await_client(std::string call, std::string tool,
                                                   json::value arguments,
                                                   Cancellation* cancellation) {
  const std::shared_ptr<Turn> self = shared_from_this();
  if (gives_account_ || is_stopped() || has_ended_ || !answer_)
    co_return fail(Code::tool_unavailable, "the turn is ending, so nobody will answer");
  if (client_calls_.size() >= kMostPending || json_text(arguments).size() > kLargestClientArguments)
    co_return fail(Code::too_large,
                   "at most 64 calls can wait for the application, each with 1 MiB of arguments");
  const auto result = client_calls_[call] =
      std::make_shared<Promise<tools::ToolResult>>(services().loop);
  log_->add("pause", {{"call", call}, {"tool", tool}, {"arguments", std::move(arguments)}});
  owes_outcome_ = true;
  changed_.notify();
  co_await result->wait(cancellation);
  if (result->value()) co_return std::move(*result->value());
  // The harness has given up on the call, and is about to tell the model something of its own.
  let_go();
  co_return std::unexpected(cancellation->check().error());
}

Task<> Turn::pause() {
  if (!is_paused_) {
    const auto deadline = Clock::now() + kTimeForSiblings;
    while (Clock::now() < deadline && !is_stopped()) co_await changed_.wait_until(deadline);
    if (!is_stopped()) std::ignore = co_await agent_->leave_bookmark(maintenance_handle(), "");
    if (is_stopped()) co_return;
    is_paused_ = true;
    time_limit_.reset();
    sandbox_.reset();
  }
  owes_outcome_ = false;
  co_await log_->conclude();
}

void Turn::let_go() {
  if (is_stopped() || has_ended_) return;
  is_let_go_ = true;
  stop_->cancel();
  changed_.notify();
  // At once, before it can say anything to its model.
  if (agent_) agent_->end("was ended while its turn was paused");
}

bool Turn::can_resume(const Plan& plan) const {
  const Plan& own = turn_setup_.plan;
  const bool same_model = own.model.has_value() == plan.model.has_value() &&
                          (!own.model || (own.model->conditions() == plan.model->conditions() &&
                                          own.model->name == plan.model->name));
  return is_paused_ && !is_stopped() && agent_->is_alive() && agent_->guest() && same_model &&
         own.harness == plan.harness;
}

void Turn::resume(const TurnRequest::Resume& answer, TurnSetup turn_setup) {
  const std::shared_ptr<LiveSandbox> guest = agent_->guest();
  turn_setup_.who = std::move(turn_setup.who);
  is_interactive_ = turn_setup.tool_session->target().interactive;
  agent_->reassign(principal());
  tools::ToolResult result{.text = masked_data(result_text(answer.result)),
                           .is_foreign = true,
                           .is_error = answer.is_error};
  if (auto waiting = client_calls_.extract(answer.call); !waiting.empty())
    waiting.mapped()->give(std::move(result));
  owes_outcome_ = !client_calls_.empty();
  changed_.notify();
  if (owes_outcome_) return;
  is_paused_ = false;
  turn_setup_.plan = std::move(turn_setup.plan);
  std::ranges::move(turn_setup.masks, std::back_inserter(turn_setup_.masks));
  if (guest) sandbox_ = services().conversations.revisit(principal(), key(), guest);
  start_budget();
}

}  // namespace carrel::turns
