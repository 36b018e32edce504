#include "services/turns/turn_log.h"

#include "lib/async/log.h"
#include "lib/base/text.h"
#include "services/views/views.h"

namespace carrel::turns {
namespace {

constexpr auto kTimeToGatherWords = std::chrono::milliseconds(30);
constexpr size_t kMostGathered = 65536;
constexpr size_t kMostEvents = 200'000;

// Masks only these keys. Everything else in an event is the model's own text, or is read by Outcome
// or by the caller's program.
void mask_free_text(json::object& event) {
  for (const std::string_view key :
       {"prompt", "instructions", "check", "command", "output", "message", "hint"}) {
    if (const json::string* text = string_at(&event, key)) event[key] = masked(*text);
  }
  if (object_at(&event, "error") != nullptr) mask_free_text(event["error"].get_object());
}

}  // namespace

json::object members_of(const Details& details) {
  return parse_json(details.json(), "")->as_object();
}

std::string masked_event_text(json::object members) {
  json::value whole = std::move(members);
  mask_strings(whole);
  mask_free_text(whole.get_object());
  return json_text(whole);
}

TurnLog::TurnLog(const Parts& parts, db::StoredTurn row)
    : parts_(parts), row_(std::move(row)), changed_(std::make_shared<Event>(parts.loop)) {}

Task<> TurnLog::load(std::vector<AuditEvent> stored, SharedQuota::Lease room) {
  room_ = std::move(room);
  size_t yielded_at = 0;
  for (const AuditEvent& event : stored) {
    keep(event);
    if (bytes_ < yielded_at + kLargestJsonOnLoop) continue;
    yielded_at = bytes_;
    co_await parts_.loop.yield();
  }
}

// A live event is parsed from its stored text, so that it behaves like an event that is read back.
void TurnLog::keep(const AuditEvent& event) {
  bytes_ += event.details.size();
  outcome_.take(events_.emplace_back(event_json(event)));
  changed_->notify();
}

json::object TurnLog::outcome_json() const {
  json::object shown{{"seq", events_.size()},
                     {"time", events_.empty() ? json::value(format_time(row_.created_ms))
                                              : events_.back().at("time")},
                     {"type", "outcome"},
                     {"turn", row_.id}};
  for (const auto& [key, value] : outcome_.members()) shown[key] = value;
  // A blocked agent may still be reporting what stayed blocked.
  if (is_active_) shown["status"] = turn_status_name(TurnStatus::running);
  return shown;
}

bool TurnLog::is_overfull() const { return events_.size() > kMostEvents || bytes_ > kLargestJson; }

void TurnLog::add(std::string_view type, json::object details) {
  flush_words();
  json::object whole{{"turn", row_.id}};
  for (auto& member : details) whole[member.key()] = std::move(member.value());
  const AuditEvent event{std::ssize(events_) + 1, unix_milliseconds(), std::string(type),
                         masked_event_text(std::move(whole))};
  parts_.event_log.record_of_turn(row_.conversation, row_.id, event);
  keep(event);
}

void TurnLog::add_words(std::string_view type, std::string_view words, uint64_t message) {
  if (!words_.empty() && (words_type_ != type || words_["message"] != message ||
                          words_["text"].get_string().size() > kMostGathered))
    flush_words();
  if (words_.empty()) {
    words_ = {{"text", ""}, {"message", message}};
    words_type_ = type;
    words_timer_.emplace(parts_.loop, kTimeToGatherWords, [this] { flush_words(); });
  }
  words_["text"].get_string().append(words);
}

void TurnLog::flush_words() {
  if (!words_.empty()) add(words_type_, std::exchange(words_, {}));
}

void TurnLog::add_failure(const Failure& failure) {
  json::object details;
  details["error"] = failure_json(failure);
  add("failure", std::move(details));
}

Task<Result<>> TurnLog::save(std::optional<db::Activation> activation) {
  if (row_.conversation.id.empty()) co_return Result<>();
  row_.heartbeat_ms = unix_milliseconds();
  parts_.event_log.flush();
  co_return co_await parts_.queries.save_turn(row_, activation);
}

Task<Result<>> TurnLog::open(std::string harness, std::optional<db::Activation> activation) {
  row_.harness = std::move(harness);
  row_.state = db::StoredTurn::State::open;
  is_active_ = true;
  return save(std::move(activation));
}

void TurnLog::record_heartbeat() {
  row_.heartbeat_ms = unix_milliseconds();
  if (!row_.conversation.id.empty()) parts_.queries.record_heartbeat(row_);
}

Task<> TurnLog::conclude() {
  flush_words();
  const size_t index = held_.emplace(events_.size());
  row_.state = outcome_.status() == TurnStatus::paused ? db::StoredTurn::State::paused
                                                       : db::StoredTurn::State::ended;
  add("outcome", outcome_.members());
  const Result<> saved = co_await save(std::nullopt);
  if (!saved) {
    // Report a failure, so that no caller sees a success or a pause that the database does not
    // have.
    log_error("could not store a turn's outcome: " + saved.error().message);
    json::object failed{
        {"type", "failure"},
        {"error",
         failure_json({{Code::io_error, "the outcome could not be stored: " + saved.error().message,
                        saved.error().hint},
                       true})}};
    outcome_.take(failed);
    for (const auto& [key, value] : outcome_.members()) events_[index][key] = value;
  }
  held_.reset();
  is_active_ = false;
  changed_->notify();
}

Task<> TurnLog::concluded() {
  while (held_) co_await changed_->wait();
}

void TurnLog::wake_when(Cancellation& cancellation) {
  cancellation.when_cancelled([changed = changed_] { changed->notify(); });
}

Task<const json::object*> TurnLog::next(size_t position, Cancellation* cancellation) {
  while (!cancellation->cancelled()) {
    if (position < held_.value_or(events_.size())) co_return &events_[position];
    if (!is_active_ && !held_) break;
    co_await changed_->wait();
  }
  co_return nullptr;
}

}  // namespace carrel::turns
