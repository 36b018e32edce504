#pragma once

#include "services/turns/turn_queries.h"
#include "services/turns/turn_starter.h"

namespace carrel::turns {

// The only way to a turn, for every frontend. Each call checks the caller's authority itself.
class Turns {
 public:
  Turns(tools::Gateway& gateway, Bundles& bundles, db::Executor& database)
      : gateway_(gateway),
        records_(gateway.parts(), database),
        starter_(gateway, bundles, records_) {}

  // Ends the turns that an earlier daemon left under way.
  Task<Result<>> open();
  // An error means that nothing was allocated, and no turn stored. The turn goes on without its
  // caller.
  Task<Result<Following>> activate(Who who, TurnRequest request) {
    return starter_.activate(who, std::move(request));
  }
  // With no id, the latest.
  Task<Result<std::shared_ptr<TurnLog>>> find(Who who, std::string conversation, std::string id);
  // Newest first.
  Task<Result<std::vector<db::StoredTurn>>> list(Who who, std::string conversation);
  // Returns when it has ended. One that had ended before stays as it was.
  Task<Result<std::shared_ptr<TurnLog>>> cancel(Who who, std::string conversation, std::string id);
  // For the caller who began it, and does not wait.
  void interrupt(const Authority& who, const TurnLog& log);

  // For what connects from inside a sandbox.
  tools::TurnHooks turn_hooks_for(const ShimConnection& connection);
  Task<> serve_model(ShimConnection connection);

  // Call this at a steady interval.
  void check_time();
  // Fails those that run, and refuses new ones. Paused ones stay paused.
  Task<> close();

 private:
  tools::Gateway& gateway_;
  TurnRecords records_;
  TurnStarter starter_;
};

}  // namespace carrel::turns
