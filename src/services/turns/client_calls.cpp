#include "services/turns/client_calls.h"

#include "lib/base/text.h"
#include "services/turns/harness/briefing.h"

namespace carrel::turns {
namespace {

constexpr size_t kMostPending = 64;
constexpr size_t kLargestClientArguments = size_t{1} << 20U;

}  // namespace

Task<Result<tools::ToolResult>> ClientCalls::ask(std::string call, std::string tool,
                                                 json::value arguments,
                                                 Cancellation* cancellation) {
  if (turn_.phase != TurnContext::Phase::working || turn_.is_stopped() || !turn_.updates)
    co_return fail(Code::tool_unavailable, "the turn is ending, so nobody will answer");
  if (waiting_.size() >= kMostPending || json_text(arguments).size() > kLargestClientArguments)
    co_return fail(Code::too_large,
                   "at most 64 calls can wait for the application, each with 1 MiB of arguments");
  const auto result = waiting_[call] =
      std::make_shared<Promise<tools::ToolResult>>(turn_.services.loop);
  turn_.log->add("pause", {{"call", call}, {"tool", tool}, {"arguments", std::move(arguments)}});
  owes_outcome_ = true;
  turn_.changed->notify();
  co_await result->wait(cancellation);
  if (result->value()) co_return std::move(*result->value());
  // The harness has given up on the call, and is about to give the model a made-up result.
  turn_.end_harness();
  co_return std::unexpected(cancellation->check().error());
}

void ClientCalls::answer(const TurnRequest::Resume& given) {
  tools::ToolResult result{.text = masked_data(result_text(given.result)),
                           .is_foreign = true,
                           .is_error = given.is_error};
  if (auto waiting = waiting_.extract(given.call); !waiting.empty())
    waiting.mapped()->give(std::move(result));
  owes_outcome_ = !waiting_.empty();
  turn_.changed->notify();
}

}  // namespace carrel::turns
