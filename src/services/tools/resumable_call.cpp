#include "services/tools/resumable_call.h"

#include "lib/base/text.h"
#include "lib/crypto/crypto.h"

namespace carrel::tools {
namespace {

constexpr std::string_view kStatePrefix = "question-";
constexpr size_t kMostPausedCalls = 64;
constexpr auto kTimeToCollectResult = std::chrono::minutes(10);

std::string subject_of(const Authority& who, const Request& request) {
  return concat(who.token, " ", request.method, " ", text_at(&request.params, "name"), " ",
                text_at(&request.params, "uri"));
}

}  // namespace

ResumableCall::ResumableCall(std::shared_ptr<ToolSession> session, Authority who,
                             const Request& request)
    : session_(std::move(session)),
      who_(std::move(who)),
      subject_(subject_of(who_, request)),
      state_(std::make_shared<CallState>(session_->parts().loop)),
      changed_(session_->parts().loop),
      asking_(session_->parts().loop) {}

RpcResult<std::shared_ptr<ResumableCall>> ResumableCall::resume(ToolSession& session,
                                                                const Authority& who,
                                                                const Request& request) {
  const std::string id = text_at(&request.params, "requestState");
  if (!id.starts_with(kStatePrefix)) return nullptr;
  const auto found = session.paused_calls().find(id);
  if (found == session.paused_calls().end() || found->second->subject_ != subject_of(who, request))
    return rpc_fail(kInvalidParams,
                    "the server's question is no longer open, or is of another request; its call "
                    "may have run in part; to start anew, call again without requestState");
  std::shared_ptr<ResumableCall> call = session.paused_calls().extract(found).mapped();
  if (const json::object* answer = object_at(object_at(&request.params, "inputResponses"),
                                             concat(kStatePrefix, call->round_))) {
    call->answer_ = *answer;
    call->question_.reset();
    call->changed_.notify();
  }
  return call;
}

json::object ResumableCall::pause() {
  auto& paused = session_->paused_calls();
  if (paused.size() >= kMostPausedCalls) paused.extract(paused.begin()).mapped()->cancel();
  // The time comes first, so that the oldest call is the first in the map.
  id_ = concat(kStatePrefix, unix_milliseconds(), "-", to_hex(random_bytes(16)));
  paused[id_] = shared_from_this();
  json::object asked{{"resultType", "input_required"}, {"requestState", id_}};
  asked["inputRequests"].emplace_object()[concat(kStatePrefix, round_)] = json::object{
      {"method", "elicitation/create"}, {"params", question_.value_or(json::object())}};
  return asked;
}

Task<RpcResult<>> ResumableCall::await_result(json::value progress_token, Notify notify,
                                              std::shared_ptr<CallState> request_state,
                                              ResultPreamble* carried) {
  // A connection that closes after the question has been sent must not cancel the call.
  const auto waiting = std::make_shared<ResumableCall*>(this);
  request_state->cancellation.when_cancelled([weak = std::weak_ptr(waiting)] {
    if (const auto call = weak.lock()) (*call)->cancel();
  });
  for (;;) {
    if (std::optional<json::value> progress = std::exchange(progress_, std::nullopt);
        progress && !progress_token.is_null()) {
      progress->at("params").at("progressToken") = progress_token;
      co_await notify(*progress);
    } else if (result_) {
      is_collected_ = true;
      changed_.notify();
      *carried = std::exchange(carried_, {});
      co_return std::move(*result_);
    } else if (question_ && !state_->cancellation.cancelled()) {
      co_return pause();
    } else {
      co_await changed_.wait();
    }
  }
}

void ResumableCall::cancel() {
  state_->cancel();
  changed_.notify();
}

Task<std::optional<json::object>> ResumableCall::ask(json::object question,
                                                     Cancellation* withdrawn) {
  const Mutex::Lock lock = co_await asking_.lock();
  withdrawn->when_cancelled([weak = weak_from_this()] {
    if (const auto call = weak.lock()) call->changed_.notify();
  });
  ++round_;
  question_ = std::move(question);
  answer_.reset();
  changed_.notify();
  while (!answer_ && !withdrawn->cancelled() && !state_->cancellation.cancelled())
    co_await changed_.wait();
  question_.reset();
  co_return answer_;
}

Task<> ResumableCall::report_progress(json::value notification) {
  progress_ = std::move(notification);
  changed_.notify();
  co_await session_->parts().loop.yield();
}

Task<> ResumableCall::finish(RpcResult<> result, ResultPreamble carried) {
  result_ = std::move(result);
  carried_ = std::move(carried);
  changed_.notify();
  const auto deadline = Clock::now() + kTimeToCollectResult;
  while (!is_collected_ && !state_->cancellation.cancelled() && Clock::now() < deadline)
    co_await changed_.wait_until(deadline);
  session_->session_notices().put_back(std::exchange(carried_, {}));
  session_->paused_calls().erase(id_);
}

}  // namespace carrel::tools
