#pragma once

#include "lib/async/promise.h"
#include "services/turns/turn_context.h"

namespace carrel::turns {

// The calls of client tools that wait for the caller's application to answer. While the harness is
// alive, it stays blocked in its call and gets the real result. If the harness ends, a later
// process resumes from the stored events alone.
class ClientCalls {
 public:
  explicit ClientCalls(TurnContext& turn) : turn_(turn) {}

  bool empty() const { return waiting_.empty(); }
  // A caller is waiting to be told which calls are pending.
  bool owes_outcome() const { return owes_outcome_; }
  void note_outcome_given() { owes_outcome_ = false; }

  // The turn must outlive this call.
  Task<Result<tools::ToolResult>> ask(std::string call, std::string tool, json::value arguments,
                                      Cancellation* cancellation);
  void answer(const TurnRequest::Resume& given);

 private:
  TurnContext& turn_;
  std::map<std::string, std::shared_ptr<Promise<tools::ToolResult>>> waiting_;
  bool owes_outcome_ = false;
};

}  // namespace carrel::turns
