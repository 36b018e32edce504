#pragma once

#include "egress/secrets.h"
#include "lib/net/http.h"
#include "services/turns/gate.h"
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
// The caller's own keys are masked for as long as these last.
std::vector<Mask> masks_for(const ModelAccess& access);

// The members of the `model_request` event.
json::object model_request_event(ModelApi api, const ModelRequest& request,
                                 const ModelReport& report);

// Whoever answers for a harness's requests to its model: a turn, or an agent on a terminal.
class ModelSupervisor {
 public:
  ModelSupervisor() = default;
  ModelSupervisor(const ModelSupervisor&) = delete;
  ModelSupervisor& operator=(const ModelSupervisor&) = delete;
  virtual ~ModelSupervisor() = default;

  // Empty unless the model is being served.
  virtual std::string placeholder() const = 0;
  virtual const ModelAccess& model() const = 0;
  // Null for a custom harness.
  virtual const Profile* profile() const = 0;
  bool is_main(const net::Head& head, std::span<const std::string> tools) const;
  virtual void deny_server_tool(const Denial& denial) = 0;
  // It may change the `body` that is to be sent. After a success, take_report() must follow.
  virtual Task<Result<ModelPermit>> admit(const ModelRequest* request, std::string* body,
                                          Cancellation* gone) = 0;
  // The answer has begun to reach the harness.
  virtual void take_acceptance(const ModelRequest& request) = 0;
  virtual void take_report(const ModelRequest& request, const ModelReport& report) = 0;

  // The rest matter only where the outcome of a turn depends on the requests.
  virtual void take_usage_so_far(const ModelRequest& /*request*/, const Usage& /*usage*/) {}
  virtual void announce_retry(const Failure& /*fault*/, unsigned /*attempt*/,
                              std::chrono::milliseconds /*wait*/) {}
  // For a request that the gateway itself has refused.
  virtual void take_refusal(const Error& /*error*/, int /*status*/) {}
  virtual void fail_turn(const Failure& /*failure*/) {}

  Clock::time_point take_fault(const ModelRequest& request, const Failure& fault, bool was_shown) {
    return faults_.take_fault(request.is_main, fault, was_shown, Clock::now());
  }
  // After a tool's result, a model may have nothing to add. From Google's models, an empty answer
  // is always a failure.
  bool takes_empty_answer() const {
    return faults_.awaits_tool_result() && model().api != ModelApi::gemini;
  }
  const ModelFaults& faults() const { return faults_; }
  // Cancelling it ends every request under way.
  Cancellation& cutoff() { return cutoff_; }

 protected:
  ModelFaults faults_;

 private:
  Cancellation cutoff_;
};

}  // namespace carrel::turns
