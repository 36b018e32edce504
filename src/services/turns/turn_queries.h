#pragma once

#include "db/executor.h"

namespace carrel::db {

// The row by which a turn's events are found. The turn's outcome is computed from those events.
struct StoredTurn {
  // The numbers are stored.
  enum class State : uint8_t { open, paused, ended };

  ConversationKey conversation;
  std::string id;
  std::string harness;
  State state = State::open;
  int64_t created_ms = 0;
  int64_t heartbeat_ms = 0;
};

// A request that began or resumed a turn, by the id that its caller gave it.
struct Activation {
  std::string id;
  std::string turn;
  // How many events the turn had before this request.
  int64_t after = 0;
};

class TurnQueries : public Queries {
 public:
  using Queries::Queries;

  // Waits for the disk, which also makes the events stored earlier durable.
  Task<Result<>> save_turn(StoredTurn turn, std::optional<Activation> activation);
  void record_heartbeat(StoredTurn turn);
  Task<Result<std::optional<StoredTurn>>> find_turn(ConversationKey key, std::string id);
  // Newest first.
  Task<Result<std::vector<StoredTurn>>> list_turns(ConversationKey key, int64_t limit);
  Task<Result<std::vector<StoredTurn>>> open_turns();
  Task<Result<std::optional<Activation>>> find_activation(ConversationKey key, std::string id);
  // Its `seq` is the number of the turn's events.
  Task<Result<std::optional<AuditEvent>>> last_turn_event(ConversationKey key, std::string turn);
  // The events are numbered from 1 within the turn.
  // The size of the details of its newest `most_events` events.
  Task<Result<std::optional<int64_t>>> measure_turn(ConversationKey key, std::string turn,
                                                    int64_t most_events);
  Task<Result<std::vector<AuditEvent>>> list_turn_events(ConversationKey key, std::string turn);
};

}  // namespace carrel::db
