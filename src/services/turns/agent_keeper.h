#pragma once

#include "services/turns/harness/briefing.h"
#include "services/turns/model/model_meter.h"

namespace carrel::turns {

// Decides whether a turn reuses the harness process that an earlier turn left, and whether it
// leaves its own for the next.
class AgentKeeper {
 public:
  // `kept` is where the conversation keeps its agent between turns.
  AgentKeeper(TurnContext& turn, std::shared_ptr<Agent>& kept, const ClientCalls& client_calls,
              ModelMeter& meter)
      : turn_(turn), kept_(kept), client_calls_(client_calls), meter_(meter) {}

  // Gives the turn its agent. Returns true if that is the earlier one, and false if it is yet to be
  // started. `goes_on` means that the turn resumes from a pause.
  bool choose(const tools::Catalogue& catalogue, bool goes_on, Briefing& briefing);
  // `answer` is that of the last prompt, and null if there was none. `was_cut_short` means that the
  // turn was stopped from outside, so its commands may still run.
  Task<> dismiss(AcpLink::Answer answer, bool was_cut_short);
  // Adds a notice for the user; the model is told in its next briefing. The end of a whole sandbox
  // has its own notice.
  void tell_of_ended_processes(Agent& agent);

 private:
  TurnContext& turn_;
  std::shared_ptr<Agent>& kept_;
  const ClientCalls& client_calls_;
  ModelMeter& meter_;
};

}  // namespace carrel::turns
