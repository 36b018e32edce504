#pragma once

#include "services/turns/turn_records.h"

namespace carrel::turns {

// One activation's events, up to its outcome.
struct Following {
  std::shared_ptr<TurnLog> log;
  // The index in the log of the activation's first event to send.
  size_t position = 0;
  // False if the activation is a repeat, so that this caller only watches.
  bool is_new = true;
  // The index of the activation's outcome, if it already has one. Then only the outcome is sent.
  std::optional<size_t> last;
};

// Starts a turn, or resumes a paused one.
class TurnStarter {
 public:
  TurnStarter(tools::Gateway& gateway, Bundles& bundles, TurnRecords& records)
      : gateway_(gateway), bundles_(bundles), records_(records) {}

  Task<Result<Following>> activate(Who who, TurnRequest request);
  // Refuses every later activation.
  void close() { closed_ = true; }

 private:
  // What a request needs to know of its conversation's latest turn.
  struct History {
    std::optional<db::StoredTurn> row;
    // Null if that turn has ended, unless the request resumes it.
    std::shared_ptr<TurnLog> latest;
    // See GateFacts.
    std::optional<Plan> waiting;
  };

  // Finds an earlier activation with this id. Returns nullopt if there is none, or if it failed
  // retryably and may run again.
  Task<Result<std::optional<Following>>> repeat(TurnSlot* slot, ConversationKey key,
                                                std::string activation);
  Task<Result<TurnSetup>> admit(Who who, const TurnRequest* request,
                                std::unique_ptr<tools::ToolSession> tool_session,
                                const History* history);
  Task<Result<Following>> begin(std::shared_ptr<TurnSlot> slot, TurnSetup* setup,
                                const TurnRequest* request);
  Task<Result<Following>> resume(std::shared_ptr<TurnSlot> slot, std::shared_ptr<TurnLog> log,
                                 TurnSetup* setup, const TurnRequest* request);
  void drive(const std::shared_ptr<TurnSlot>& slot, std::shared_ptr<TurnLog> log, TurnSetup setup,
             std::optional<std::string> prompt, std::string instructions);

  tools::Gateway& gateway_;
  Bundles& bundles_;
  TurnRecords& records_;
  bool closed_ = false;
};

}  // namespace carrel::turns
