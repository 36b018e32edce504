#pragma once

#include "lib/net/http.h"
#include "model/text/clipped_output.h"
#include "services/tools/tool.h"
#include "services/turns/harness/agent.h"
#include "services/turns/harness/briefing.h"
#include "services/turns/harness/updates.h"
#include "storage/bundles.h"

namespace carrel::turns {

struct ModelRequest {
  // Otherwise it only counts tokens, or lists models.
  bool generates = false;
  // It is the agent's own, and so can decide the turn. A subagent's is not, nor one for a title.
  bool is_main = false;
  json::value body;
  std::vector<std::string> tools;
};

// Where an admitted request goes, and with what.
struct ModelPermit {
  std::string url;
  Templates headers;
  // The secrets that those hold.
  std::vector<std::string> keys;
};
Result<ModelPermit> permit_for(const ModelAccess& access, const Secrets& secrets);

struct ModelReport {
  // Zero if there was no answer.
  int status = 0;
  unsigned attempts = 0;
  Usage usage;
  std::optional<Failure> failure;
  // See AnswerReader.
  std::optional<Failure> shortfall;
  bool calls_tools = false;
  // The harness, or the turn's end, cut it short.
  bool is_abandoned = false;
  Clock::duration duration{};
};

class Turn;

// What one conversation has of turns at one moment.
struct TurnSlot {
  explicit TurnSlot(Loop& loop) : mutex(loop) {}

  // Held to begin, resume, cancel or settle a turn.
  Mutex mutex;
  // One that runs, or is paused with its harness alive.
  std::shared_ptr<Turn> turn;
  std::shared_ptr<Agent> agent;
  // Of the requests to the model that the daemon holds now.
  size_t request_bytes = 0;
};

// Drives one turn with one process of a harness. It only adds events: what they come to is for
// Outcome to say.
class Turn : public std::enable_shared_from_this<Turn> {
 public:
  struct Parts {
    tools::Gateway& gateway;
    Bundles& bundles;
    // The record of the turns after that one, and before this one. For `files`, see
    // transcript_of().
    std::function<Task<std::string>(const TurnLog* current, std::string after, std::string files)>
        recall;
  };
  // Who has begun or resumed it, and with what.
  struct TurnSetup {
    Authority who;
    Plan plan;
    std::unique_ptr<tools::ToolSession> tool_session;
    // Of the caller's own key, which is masked for no longer than its turn.
    std::vector<Mask> masks;
  };

  Turn(Parts parts, std::shared_ptr<TurnSlot> turn_slot, std::shared_ptr<TurnLog> log,
       TurnSetup turn_setup);
  // With no prompt, it goes on from a pause that an earlier process made.
  static Task<> run(std::shared_ptr<Turn> self, std::optional<std::string> prompt,
                    std::string instructions);

  const std::shared_ptr<TurnLog>& log() const { return log_; }
  void cancel(const Details& by);
  void fail_with(const Failure& failure);
  void fail_with(const Error& error) {
    fail_with(Failure{error, is_worth_another_turn(error.code)});
  }
  // Call this at a steady interval.
  void check_pulse();
  Task<> ended();

  // In pausing.cpp.
  const Plan& plan() const { return turn_setup_.plan; }
  bool is_paused() const { return is_paused_; }
  bool takes_client_tools() const {
    return turn_setup_.tool_session && turn_setup_.tool_session->turn_hooks().answer != nullptr;
  }
  Task<Result<tools::ToolResult>> await_client(std::string call, std::string tool,
                                               json::value arguments, Cancellation* cancellation);
  // Whether the harness that waits can go on under that plan.
  bool can_resume(const Plan& plan) const;
  // The event must have been added. The turn goes on with the authority of the last to answer.
  void resume(const TurnRequest::Resume& answer, TurnSetup turn_setup);
  // Ends the harness of a paused turn, which stays paused.
  void let_go();

  // In model_watch.cpp, for the model gateway.
  std::string placeholder() const;
  const ModelAccess& model() const { return *turn_setup_.plan.model; }
  bool is_main(const net::Head& head, std::span<const std::string> tools) const;
  void deny_server_tool(const std::string& name, bool blocks);
  // Waits while the turn is paused. After a success, take_report() must follow.
  Task<Result<ModelPermit>> admit(const ModelRequest* request, Cancellation* gone);
  Cancellation& model_cutoff() { return model_cutoff_; }
  void take_acceptance(const ModelRequest& request);
  void take_usage_so_far(const ModelRequest& request, const Usage& usage);
  // For a passing fault. Returns when this run of faults began.
  Clock::time_point take_fault(const ModelRequest& request, const Failure& fault, bool was_shown);
  bool has_shown_fault() const { return faults_ && faults_->was_shown; }
  bool takes_empty_answer() const;
  void announce_retry(const Failure& fault, unsigned attempt, std::chrono::milliseconds wait);
  // For a request that the gateway itself has refused.
  void take_refusal(const Error& error, int status);
  void take_report(const ModelRequest& request, const ModelReport& report);

 private:
  const tools::Gateway::Parts& services() const { return parts_.gateway.parts(); }
  const ConversationKey& key() const { return log_->row().conversation; }
  bool is_stopped() const { return stop_->cancellation.cancelled(); }
  void start_budget();
  Principal principal() const { return {turn_setup_.who, is_interactive_, true}; }
  std::shared_ptr<SandboxHandle> maintenance_handle() const;

  Task<Result<>> work(std::optional<std::string> prompt, std::string instructions);
  Task<Result<tools::Catalogue>> gather_tools();
  Task<> gather_notices(Briefing* briefing);
  Task<Result<>> find_agent(const tools::Catalogue* catalogue, Briefing* briefing, bool goes_on);
  // Returns why the harness stopped.
  Task<Result<std::string>> converse(std::vector<std::string> texts);
  Task<> let_model_settle();
  // Prompts the agent, and records why it stopped.
  Task<Result<>> have_agent_work(std::vector<std::string> texts);
  Task<> ask_for_account();
  void tell_of_ended_processes(Agent& agent);
  Task<Error> with_fate_of_files(Error error);
  Task<> finish();

  // In checking.cpp.
  Task<Result<>> check_directory();
  Task<Result<>> run_checks();
  Task<Result<Exit>> run_script(std::string script, ClippedOutput* output);
  // In pausing.cpp.
  Task<> pause();
  // In model_watch.cpp.
  Result<> check_delivery(const ModelRequest& request);
  void note_delivery();
  void check_tokens(uint64_t more);
  void acknowledge_notices(const std::function<bool(const Notice&)>& were_carried);

  Parts parts_;
  std::shared_ptr<TurnSlot> turn_slot_;
  std::shared_ptr<TurnLog> log_;
  TurnSetup turn_setup_;
  bool is_interactive_ = turn_setup_.tool_session->target().interactive;
  std::shared_ptr<tools::CallState> stop_;
  Event changed_;
  std::optional<Timer> time_limit_;
  // Null while it is paused.
  std::shared_ptr<SandboxHandle> sandbox_;
  std::shared_ptr<Agent> agent_;
  std::optional<UpdateReader> updates_;
  AcpLink::Answer answer_;
  bool has_ended_ = false;
  // It was stopped from outside, so its commands may still run.
  bool cut_short_ = false;

  std::vector<std::string> listed_;
  bool is_delivered_ = false;
  // The model's, until a request has carried them.
  std::vector<Notice> unacknowledged_;
  uint64_t tokens_before_ = 0;
  // Those under way, and the tokens that each has used so far.
  std::map<const ModelRequest*, uint64_t> model_requests_;
  // Of main requests in a row, each of which the gateway has given up on.
  unsigned model_failures_ = 0;
  bool model_has_answered_ = false;
  // The model's latest answer called a tool.
  bool awaits_tool_result_ = false;
  // The latest met the limit on its length, so the next one continues its message.
  bool answer_goes_on_ = false;
  // Passing faults of main requests, with no good answer between them.
  struct Faults {
    Clock::time_point since;
    // One came after part of its answer had gone to the harness.
    bool was_shown = false;
  };
  std::optional<Faults> faults_;
  // The same for subagents and all other requests.
  std::optional<Clock::time_point> side_faults_since_;
  // Of any kind, unless a good answer has come since.
  std::optional<Failure> latest_fault_;
  std::set<std::pair<std::string, bool>> denied_server_tools_;
  Cancellation model_cutoff_;
  bool gives_account_ = false;

  std::map<std::string, std::shared_ptr<Promise<tools::ToolResult>>> client_calls_;
  bool is_paused_ = false;
  bool owes_outcome_ = false;
  // It was paused, and its harness has gone.
  bool is_let_go_ = false;
};

}  // namespace carrel::turns
