#pragma once

#include "lib/json/rpc.h"
#include "services/tools/tool.h"

namespace carrel::tools {

// A stateless client cannot be sent a server's question. It gets the question as a result, and
// repeats its request with the answer. Meanwhile the call goes on in a task of its own.
class ResumableCall : public std::enable_shared_from_this<ResumableCall> {
 public:
  using Notify = std::function<Task<>(json::value)>;

  ResumableCall(std::shared_ptr<ToolSession> session, Authority who, const Request& request);

  // The paused call that `request` answers, or null if it answers none.
  static RpcResult<std::shared_ptr<ResumableCall>> resume(ToolSession& session,
                                                          const Authority& who,
                                                          const Request& request);
  // Serves one request of the client: waits for the call's result, or for its next question.
  Task<RpcResult<>> await_result(json::value progress_token, Notify notify,
                                 std::shared_ptr<CallState> request_state, ResultPreamble* carried);
  void cancel();

  // The rest is for the call's own task.
  const Authority* who() const { return &who_; }
  const std::shared_ptr<CallState>& state() const { return state_; }
  Task<std::optional<json::object>> ask(json::object question, Cancellation* withdrawn);
  Task<> report_progress(json::value notification);
  // Waits until the client has come for the result.
  Task<> finish(RpcResult<> result, ResultPreamble carried);

 private:
  json::object pause();

  std::shared_ptr<ToolSession> session_;
  Authority who_;
  // What a repeated request must have unchanged.
  std::string subject_;
  std::shared_ptr<CallState> state_;
  Event changed_;
  Mutex asking_;
  std::string id_;
  // Counts the questions, so that a late answer is not taken for that to the next one.
  uint64_t round_ = 0;
  std::optional<json::object> question_;
  std::optional<json::object> answer_;
  std::optional<json::value> progress_;
  std::optional<RpcResult<>> result_;
  ResultPreamble carried_;
  bool is_collected_ = false;
};

}  // namespace carrel::tools
