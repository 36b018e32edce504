#pragma once

#include <deque>

#include "events/event_log.h"
#include "ipc/link.h"
#include "services/turns/outcome.h"
#include "services/turns/turn_queries.h"

namespace carrel::turns {

// Completes "the harness".
inline constexpr std::string_view kFloods =
    "floods: the turn's events are over the limit of 32 MiB or 200,000";

// One turn's events: numbered from 1, kept in the conversation's trail, and followed by callers.
class TurnLog {
 public:
  struct Parts {
    Loop& loop;
    EventLog& event_log;
    db::TurnQueries& queries;
  };

  TurnLog(const Parts& parts, db::StoredTurn row, const std::vector<AuditEvent>& stored = {});

  const db::StoredTurn& row() const { return row_; }
  const Outcome& outcome() const { return outcome_; }
  const std::deque<json::object>& events() const { return events_; }
  // As it stands now, in the shape of the event.
  json::object outcome_json() const;
  bool is_overfull() const;

  void add(std::string_view type, json::object details);
  // Pieces that follow each other closely become one event.
  void add_words(std::string_view type, std::string_view words, uint64_t message);
  void add_failure(const Failure& failure);

  // An activation begins. It returns when that, and the events so far, are on disk.
  Task<Result<>> open(std::string harness, std::optional<db::Activation> activation);
  void record_heartbeat();
  // Adds the outcome, which no follower sees before it is on disk.
  Task<> conclude();
  // Returns when no outcome is on its way there.
  Task<> concluded();

  // The event after the first `position`, when there is one. Null once no more will come.
  Task<const json::object*> next(size_t position, Cancellation* cancellation);
  // Call this once for each cancellation that next() is given.
  void wake_when(Cancellation& cancellation);

 private:
  void keep(const AuditEvent& event);
  void flush_words();
  Task<Result<>> save(std::optional<db::Activation> activation);

  Parts parts_;
  db::StoredTurn row_;
  std::deque<json::object> events_;
  size_t bytes_ = 0;
  Outcome outcome_;
  // The index of an outcome that is not on disk yet.
  std::optional<size_t> held_;
  bool is_active_ = false;
  json::object words_;
  std::string words_type_;
  std::optional<Timer> words_timer_;
  std::shared_ptr<Event> changed_;
};

json::object members_of(const Details& details);

}  // namespace carrel::turns
