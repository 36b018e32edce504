#pragma once

#include <deque>

#include "events/event_log.h"
#include "ipc/link.h"
#include "lib/async/shared_quota.h"
#include "services/turns/outcome.h"
#include "services/turns/turn_queries.h"

namespace carrel::turns {

// Worded to follow "the harness".
inline constexpr std::string_view kFloods =
    "floods: the turn's events are over the limit of 32 MiB or 200,000";

// One turn's events. They are numbered from 1, stored in the conversation's audit trail, and
// streamed to callers.
class TurnLog {
 public:
  struct Parts {
    Loop& loop;
    EventLog& event_log;
    db::TurnQueries& queries;
  };

  TurnLog(const Parts& parts, db::StoredTurn row);

  // Takes in stored events, and lets the event loop do other work in between.
  // `room` is their share of the daemon's memory.
  Task<> load(std::vector<AuditEvent> stored, SharedQuota::Lease room = {});

  const db::StoredTurn& row() const { return row_; }
  const Outcome& outcome() const { return outcome_; }
  const std::deque<json::object>& events() const { return events_; }
  // The outcome so far, in the format of the `outcome` event.
  json::object outcome_json() const;
  bool is_overfull() const;

  void add(std::string_view type, json::object details);
  // Pieces of text that arrive close together are merged into one event.
  void add_words(std::string_view type, std::string_view words, uint64_t message);
  void add_failure(const Failure& failure);

  // Starts an activation. Returns when the activation and the events so far are on disk.
  Task<Result<>> open(std::string harness, std::optional<db::Activation> activation);
  void record_heartbeat();
  // Adds the outcome, which no follower sees before it is on disk.
  Task<> conclude();
  // Waits until no outcome is being written to disk.
  Task<> concluded();

  // Waits for the event at index `position`. Returns null once no more will come.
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
  SharedQuota::Lease room_;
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
// The text in which an event's members are stored, with secrets masked.
std::string masked_event_text(json::object members);

}  // namespace carrel::turns
