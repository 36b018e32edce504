#pragma once

#include "services/turns/agent_keeper.h"
#include "services/turns/harness/briefing.h"
#include "services/turns/model/model_meter.h"
#include "storage/bundles.h"

namespace carrel::turns {

class Turn;

// The in-memory state of one conversation's turns.
struct TurnSlot {
  explicit TurnSlot(Loop& loop) : mutex(loop) {}

  // Held to begin, resume, cancel or settle a turn.
  Mutex mutex;
  // The turn that is running, or is paused with its harness alive.
  std::shared_ptr<Turn> turn;
  std::shared_ptr<Agent> agent;
};

// Drives one turn with one process of a harness. It only adds events, from which Outcome computes
// how the turn went.
class Turn : public std::enable_shared_from_this<Turn> {
 public:
  struct Parts {
    tools::Gateway& gateway;
    Bundles& bundles;
    // See TurnRecords::recall().
    std::function<Task<std::string>(const TurnLog* current, std::string after, std::string files)>
        recall;
  };

  Turn(Parts parts, std::shared_ptr<TurnSlot> slot, std::shared_ptr<TurnLog> log, TurnSetup setup);
  // With no prompt, the turn resumes from a pause that an earlier harness process made.
  static Task<> run(std::shared_ptr<Turn> self, std::optional<std::string> prompt,
                    std::string instructions);

  const std::shared_ptr<TurnLog>& log() const { return turn_.log; }
  const Plan& plan() const { return turn_.setup.plan; }
  ModelMeter& meter() { return meter_; }
  ClientCalls& client_calls() { return client_calls_; }
  bool takes_client_tools() const {
    return turn_.setup.tool_session && turn_.setup.tool_session->turn_hooks().answer != nullptr;
  }

  void cancel(const Details& by) { turn_.cancel(by); }
  void fail_with(const Error& error) { turn_.fail_with(error); }
  // Call this at a steady interval.
  void check_heartbeat();
  Task<> ended();

  bool is_paused() const { return turn_.is_paused; }
  // Whether the waiting harness can continue under `plan`.
  bool can_resume(const Plan& plan) const;
  // The `resume` event must already be in the log. The turn continues with the authority of the
  // last caller to answer.
  void resume(const TurnRequest::Resume& answer, TurnSetup setup);
  void end_harness() { turn_.end_harness(); }

 private:
  void start_budget();
  Task<Result<>> work(std::optional<std::string> prompt, std::string instructions);
  Task<Result<tools::Catalogue>> gather_tools();
  Task<> gather_notices(Briefing* briefing);
  Task<Result<>> find_agent(const tools::Catalogue* catalogue, Briefing* briefing, bool goes_on);
  // Returns why the harness stopped.
  Task<Result<std::string>> converse(std::vector<std::string> texts);
  Task<> pause();
  Task<> let_model_settle();
  // Prompts the agent, and records why it stopped.
  Task<Result<>> have_agent_work(std::vector<std::string> texts);
  Task<> ask_to_explain_denials();
  Task<Error> with_fate_of_files(Error error);
  Task<Result<>> record_changes();
  // `was_cut_short` means that the turn was stopped from outside, so its commands may still run.
  Task<> finish(bool was_cut_short);

  Parts parts_;
  std::shared_ptr<TurnSlot> slot_;
  TurnContext turn_;
  ClientCalls client_calls_{turn_};
  ModelMeter meter_{turn_, client_calls_};
  AgentKeeper keeper_{turn_, slot_->agent, client_calls_, meter_};
  std::optional<Timer> time_limit_;
  AcpLink::Answer answer_;
};

}  // namespace carrel::turns
