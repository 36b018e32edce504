#pragma once

#include "lib/net/http.h"
#include "services/turns/client_calls.h"
#include "services/turns/model/model_faults.h"
#include "services/turns/model/model_supervisor.h"

namespace carrel::turns {

// A turn's side of the model gateway. It admits the harness's requests, counts their tokens, checks
// that they carry the tools and the notices, and records how each went.
class ModelMeter final : public ModelSupervisor {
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

  std::string placeholder() const override;
  const ModelAccess& model() const override { return *turn_.setup.plan.model; }
  const Profile* profile() const override { return turn_.setup.plan.profile; }
  void deny_server_tool(const Denial& denial) override;
  // Waits while the turn is paused.
  Task<Result<ModelPermit>> admit(const ModelRequest* request, std::string* body,
                                  Cancellation* gone) override;
  void take_acceptance(const ModelRequest& request) override;
  void take_usage_so_far(const ModelRequest& request, const Usage& usage) override;
  void announce_retry(const Failure& fault, unsigned attempt,
                      std::chrono::milliseconds wait) override;
  void take_refusal(const Error& error, int status) override;
  void take_report(const ModelRequest& request, const ModelReport& report) override;
  void fail_turn(const Failure& failure) override { turn_.fail_with(failure); }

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
  std::set<std::pair<std::string, bool>> denied_server_tools_;
};

}  // namespace carrel::turns
