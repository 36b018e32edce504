#pragma once

#include "services/turns/terminal/terminal_agents.h"
#include "services/turns/turn_queries.h"
#include "services/turns/turn_starter.h"

namespace carrel::turns {

// The entry point to turns for every frontend. Each method checks the caller's authority itself.
class Turns {
 public:
  Turns(tools::Gateway& gateway, Bundles& bundles, db::Executor& database)
      : gateway_(gateway),
        records_(gateway.parts(), database),
        starter_(gateway, bundles, records_),
        terminal_agents_(gateway, bundles) {}

  // Ends the turns that an earlier daemon left under way.
  Task<Result<>> open();
  // An error means that nothing was allocated and no turn was stored. The turn keeps running if its
  // caller disconnects.
  Task<Result<Following>> activate(Who who, TurnRequest request) {
    return starter_.activate(who, std::move(request));
  }
  // An empty id means the latest turn.
  Task<Result<std::shared_ptr<TurnLog>>> find(Who who, std::string conversation, std::string id);
  // Newest first.
  Task<Result<std::vector<db::StoredTurn>>> list(Who who, std::string conversation);
  // The outcome of a turn that list() gave, without reading all its events.
  Task<Result<json::object>> outcome_of(Who who, db::StoredTurn row, Budgets::Lease* room);
  // Returns when the turn has ended. A turn that had already ended is unchanged.
  Task<Result<std::shared_ptr<TurnLog>>> cancel(Who who, std::string conversation, std::string id);
  // Cancels a running turn for the caller who started it, without waiting for it to end.
  void interrupt(const Authority& who, const TurnLog& log);

  TerminalAgents& terminal_agents() { return terminal_agents_; }

  // These two serve connections from inside a sandbox.
  tools::TurnHooks turn_hooks_for(const ShimConnection& connection);
  Task<> serve_model(ShimConnection connection);

  size_t count_running();
  // Call this at a steady interval.
  void check_time();
  // Fails running turns, and refuses new ones. Paused turns stay paused.
  Task<> close();

 private:
  struct LockedTurn {
    std::shared_ptr<TurnSlot> slot;
    Mutex::Lock lock;
    std::shared_ptr<TurnLog> log;
  };
  Task<Result<LockedTurn>> lock_turn(Who who, std::string conversation, std::string id);

  tools::Gateway& gateway_;
  TurnRecords records_;
  TurnStarter starter_;
  TerminalAgents terminal_agents_;
};

}  // namespace carrel::turns
