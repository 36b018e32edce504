#pragma once

#include "lib/net/http.h"
#include "services/turns/client_calls.h"
#include "services/turns/model/model_faults.h"

namespace carrel::turns {

struct ModelRequest {
  // False for a request that generates no answer, such as one that counts tokens or lists models.
  bool generates = false;
  // The request is the agent's own, and so can decide the turn's outcome. False for a subagent's
  // request, or one for a title.
  bool is_main = false;
  json::value body;
  std::vector<std::string> tools;
};

// The URL and headers for an admitted request.
struct ModelPermit {
  std::string url;
  Templates headers;
  // The secrets in `headers`.
  std::vector<std::string> keys;
};

Result<ModelPermit> permit_for(const ModelAccess& access, const Secrets& secrets);

// A turn's side of the model gateway. It admits the harness's requests, counts their tokens, checks
// that they carry the tools and the notices, and records how each went.
class ModelMeter {
 public:
  ModelMeter(TurnContext& turn, const ClientCalls& client_calls)
      : turn_(turn), client_calls_(client_calls) {}

  // The turn calls these.
  void expect_tools(std::vector<std::string> names) { listed_ = std::move(names); }
  // Each notice is acknowledged once a request that carries it has been answered.
  void expect_notices(std::vector<Notice> notices) { unacknowledged_ = std::move(notices); }
  void acknowledge_notices(const std::function<bool(const Notice&)>& were_carried);
  void note_delivery();
  bool is_delivered() const { return is_delivered_; }
  void restart_budget() { tokens_before_ = turn_.log->outcome().usage().tokens(); }
  bool is_idle() const { return model_requests_.empty(); }
  const ModelFaults& faults() const { return faults_; }
  // Cancelling it ends every request under way.
  Cancellation& cutoff() { return cutoff_; }

  // The gateway calls these. The placeholder is empty unless the model is being served.
  std::string placeholder() const;
  const ModelAccess& model() const { return *turn_.setup.plan.model; }
  bool is_main(const net::Head& head, std::span<const std::string> tools) const;
  void deny_server_tool(const std::string& name, bool blocks, std::string_view reason);
  // Waits while the turn is paused. After a success, take_report() must follow.
  Task<Result<ModelPermit>> admit(const ModelRequest* request, Cancellation* gone);
  // The answer has begun to reach the harness.
  void take_acceptance(const ModelRequest& request);
  void take_usage_so_far(const ModelRequest& request, const Usage& usage);
  Clock::time_point take_fault(const ModelRequest& request, const Failure& fault, bool was_shown) {
    return faults_.take_fault(request.is_main, fault, was_shown, Clock::now());
  }
  // After a tool's result, a model may have nothing to add. From Google's models, an empty answer
  // is always a failure.
  bool takes_empty_answer() const {
    return faults_.awaits_tool_result() && model().api != ModelApi::gemini;
  }
  void announce_retry(const Failure& fault, unsigned attempt, std::chrono::milliseconds wait);
  // For a request that the gateway itself has refused.
  void take_refusal(const Error& error, int status);
  void take_report(const ModelRequest& request, const ModelReport& report);
  void fail_turn(const Failure& failure) { turn_.fail_with(failure); }

 private:
  Result<> check_delivery(const ModelRequest& request);
  void check_tokens(uint64_t more);

  TurnContext& turn_;
  const ClientCalls& client_calls_;
  std::vector<std::string> listed_;
  bool is_delivered_ = false;
  std::vector<Notice> unacknowledged_;
  uint64_t tokens_before_ = 0;
  // Those under way, and the tokens that each has used so far.
  std::map<const ModelRequest*, uint64_t> model_requests_;
  ModelFaults faults_;
  std::set<std::pair<std::string, bool>> denied_server_tools_;
  Cancellation cutoff_;
};

}  // namespace carrel::turns
