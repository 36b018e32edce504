#pragma once

#include "services/turns/turn.h"

namespace carrel::turns {

// One activation's events, up to its outcome.
struct Following {
  std::shared_ptr<TurnLog> log;
  // How many events come before them.
  size_t position = 0;
  // False if the activation had been sent before, and this caller only looks on.
  bool is_new = true;
  // How many come before its outcome, if it had one already. Then only that is given.
  std::optional<size_t> last;
};

// The only way to a turn, for every frontend. Each call checks the caller's authority itself.
class Turns {
 public:
  using Who = const Authority*;

  Turns(tools::Gateway& gateway, Bundles& bundles, db::Store& store)
      : gateway_(gateway), bundles_(bundles), store_(store) {}

  // Ends the turns that an earlier daemon left under way.
  Task<Result<>> open();
  // An error means that nothing was allocated, and no turn stored. The turn goes on without its
  // caller.
  Task<Result<Following>> activate(Who who, TurnRequest request);
  // With no id, the latest.
  Task<Result<std::shared_ptr<TurnLog>>> find(Who who, std::string conversation, std::string id);
  // Newest first.
  Task<Result<std::vector<db::StoredTurn>>> list(Who who, std::string conversation);
  // Returns when it has ended. One that had ended before stays as it was.
  Task<Result<std::shared_ptr<TurnLog>>> cancel(Who who, std::string conversation, std::string id);
  // For the caller who began it, and does not wait.
  void interrupt(const Authority& who, const TurnLog& log);

  // For what connects from inside a sandbox.
  tools::TurnHooks turn_hooks_for(const ShimConnection& visit);
  Task<> serve_model(ShimConnection visit);

  // Call this at a steady interval.
  void check_time();
  // Fails those that run, and refuses new ones. Paused ones stay paused.
  Task<> close();

 private:
  // What a request needs to know of its conversation's latest turn.
  struct History {
    std::optional<db::StoredTurn> row;
    // Null if that turn has ended, unless the request resumes it.
    std::shared_ptr<TurnLog> latest;
    // See GateFacts.
    std::optional<Plan> waiting;
  };

  const tools::Gateway::Parts& services() const { return gateway_.parts(); }
  TurnLog::Parts log_parts() const { return {services().loop, services().event_log, store_}; }
  std::shared_ptr<TurnSlot> turn_slot_of(const ConversationKey& key);
  std::shared_ptr<Turn> turn_at(const ConversationKey& key) const;
  Task<Result<ConversationKey>> check_access(Who who, std::string conversation);
  Task<Result<std::shared_ptr<TurnLog>>> read(db::StoredTurn row);
  // These are for the holder of the turn slot. The first gives null for a turn that does not exist.
  Task<Result<std::shared_ptr<TurnLog>>> load(TurnSlot* turn_slot, ConversationKey key,
                                              std::string id);
  Task<Result<std::optional<Following>>> repeat(TurnSlot* turn_slot, ConversationKey key,
                                                std::string activation);
  Task<Result<Turn::TurnSetup>> admit(Who who, const TurnRequest* request,
                                      std::unique_ptr<tools::ToolSession> tool_session,
                                      const History* history);
  Task<Result<Following>> begin(std::shared_ptr<TurnSlot> turn_slot, Turn::TurnSetup* turn_setup,
                                const TurnRequest* request);
  Task<Result<Following>> resume(std::shared_ptr<TurnSlot> turn_slot, std::shared_ptr<TurnLog> log,
                                 Turn::TurnSetup* turn_setup, const TurnRequest* request);
  void drive(const std::shared_ptr<TurnSlot>& turn_slot, std::shared_ptr<TurnLog> log,
             Turn::TurnSetup turn_setup, std::optional<std::string> prompt,
             std::string instructions);
  static Task<Result<tools::ToolResult>> ask_application(std::shared_ptr<Turn> turn,
                                                         std::string call, std::string tool,
                                                         json::value arguments,
                                                         Cancellation* cancellation);
  Task<std::string> recall(const TurnLog* current, std::string after, std::string files);

  tools::Gateway& gateway_;
  Bundles& bundles_;
  db::Store& store_;
  std::map<ConversationKey, std::shared_ptr<TurnSlot>> turn_slots_;
  bool closed_ = false;
};

}  // namespace carrel::turns
