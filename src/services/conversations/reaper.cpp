#include "services/conversations/reaper.h"

#include "lib/async/catching.h"
#include "lib/async/log.h"
#include "lib/base/quantity.h"
#include "model/conversation/nodes.h"

namespace carrel {
namespace {

constexpr auto kUsualPatience = std::chrono::milliseconds(250);
// The first caller must not see a conversation that is past its deadline.
constexpr auto kPatienceAtStart = std::chrono::seconds(30);
// The queue wakes at least once a minute. A deadline that is found much later than that has passed
// during a suspension, through a jump of the clock, or while another node was down.
constexpr int64_t kLatestOnTimeMs = 120'000;

}  // namespace

int64_t Reaper::after_grace(const Conversation& row, const Deadline& deadline, int64_t now_ms) {
  const int64_t length = grace_ms(row, deadline);
  const auto granted = graces_.find(row.key());
  if (granted != graces_.end() && granted->second.missed_ms == deadline.due_ms &&
      now_ms - granted->second.until_ms <= kLatestOnTimeMs)
    return granted->second.until_ms;
  if (length == 0 || (deadline.due_ms > started_ms_ && now_ms - deadline.due_ms <= kLatestOnTimeMs))
    return deadline.due_ms;
  log_info(concat("a deadline passed while the daemon was down or the clock jumped, so the files "
                  "are kept for ",
                  format_duration(std::chrono::milliseconds(length)), " more"),
           Details().add("tenant", row.tenant).add("conversation", row.id));
  graces_[row.key()] = {deadline.due_ms, now_ms + length};
  return now_ms + length;
}

Task<Result<>> Reaper::check_may_reset(const ConversationLock* lock, std::string cause) {
  // A running sandbox could make a change between the check and the reset.
  const Result<Boundary> boundary = co_await resolver_.boundary_of(lock->row());
  if (boundary && has_mount(boundary->mounts, MountMode::review))
    CARREL_CO_CHECK(co_await registry_.put_to_sleep(lock, std::move(cause)));
  co_return co_await lifecycle_.check_all_is_applied(lock);
}

bool Reaper::is_idle_for(const ConversationView& view, std::chrono::milliseconds idle) const {
  Conversation row = view.stored;
  row.lifetime.reset_after = idle;
  const ConversationEntry* entry = registry_.find_entry(row.key());
  const int64_t now = unix_milliseconds();
  const auto deadline = next_deadline(row, view.state, entry != nullptr && entry->is_busy(), now);
  return deadline && deadline->step == Deadline::Step::reset && deadline->due_ms <= now;
}

Task<Result<>> Reaper::prune(Who who, ConversationKey key, std::chrono::milliseconds idle,
                             bool is_trial) {
  CARREL_CO_CHECK(require_admin(*who, "prune conversations"));
  co_await deps_.database.make_room();
  CARREL_CO_TRY(const ConversationLock lock, co_await registry_.lock(std::move(key)));
  if (lock.row() == nullptr || !is_idle_for(registry_.view_of(*lock.row()), idle))
    co_return fail(Code::conflict, "it has been used meanwhile");
  if (is_trial) co_return co_await lifecycle_.check_all_is_applied(&lock);
  const std::string cause = concat("it was idle for ", format_duration(idle), ", and was pruned");
  CARREL_CO_CHECK(co_await check_may_reset(&lock, cause));
  deps_.event_log.record(lock.key(), "reset", asked_by(*who));
  const NoticeText notice_text = reset_because(cause);
  co_return co_await lifecycle_.wipe(&lock, cause, notice_text);
}

Task<Result<>> Reaper::reap(ConversationKey key) {
  CARREL_CO_TRY(const ConversationLock lock, co_await registry_.lock(key));
  if (lock.row() == nullptr || registry_.is_closing()) co_return Result<>();
  Conversation row = *lock.row();
  if (!row.booking || row.booking->is_paused()) {
    CARREL_CO_TRY(const ChosenEnvironment newest, co_await resolver_.environment_of(&row));
    row = *lock.row();
    // A revision that this conversation has not used yet may postpone its reset, but never bring it
    // forward.
    row.lifetime.reset_after =
        std::max(row.lifetime.reset_after, newest.environment->lifetime.reset_after);
  }
  const int64_t now = unix_milliseconds();
  const std::optional<Deadline> deadline =
      next_deadline(row, registry_.view_of(row).state, lock.entry().is_busy(), now);
  if (deadline && deadline->due_ms > now) registry_.deadlines().look_by(key, deadline->due_ms);
  if (!deadline || deadline->due_ms > now) co_return Result<>();
  const int64_t due_ms = after_grace(row, *deadline, now);
  const bool is_in_grace = due_ms > now;
  is_in_grace ? registry_.deadlines().look_by(key, due_ms) : void(graces_.erase(key));
  if (deadline->step == Deadline::Step::end_booking) {
    if (is_in_grace) co_return Result<>();
    co_return co_await terms_.expire(&lock);
  }
  const bool only_sleep = deadline->step == Deadline::Step::sleep;
  const std::string cause =
      "it was idle for " +
      format_duration(only_sleep ? row.lifetime.sleep_after : row.lifetime.reset_after);
  if (only_sleep || is_in_grace) co_return co_await registry_.put_to_sleep(&lock, cause);
  if (const Result<> allowed = co_await check_may_reset(&lock, cause); !allowed) {
    registry_.deadlines().look_by(key, now + row.lifetime.reset_after.count());
    co_return co_await registry_.put_to_sleep(&lock, cause);
  }
  const NoticeText notice_text = reset_because(cause);
  co_return co_await lifecycle_.wipe(&lock, cause, notice_text);
}

Task<> Reaper::reap_or_retry(ConversationKey key, std::shared_ptr<Promise<bool>> done) {
  const Result<> reaped = co_await catching(reap(key));
  done->give(true);
  if (reaped || is_elsewhere(reaped)) co_return;
  log_error("could not reap: " + reaped.error().message,
            Details().add("tenant", key.tenant).add("conversation", key.id));
  registry_.deadlines().look_by(
      key, unix_milliseconds() + (is_retryable(reaped.error().code) ? 2'000 : 60'000));
}

Task<> Reaper::reap_all_due(Clock::duration patience) {
  while (!registry_.is_closing()) {
    const std::optional<ConversationKey> key = registry_.deadlines().take_due(unix_milliseconds());
    if (!key) break;
    const ConversationEntry* entry = registry_.find_entry(*key);
    const bool is_locked = entry != nullptr && !entry->mutex.is_free();
    const auto done = std::make_shared<Promise<bool>>(deps_.loop);
    deps_.loop.spawn(reap_or_retry(*key, done));
    if (!is_locked) co_await done->wait(nullptr, Clock::now() + patience);
  }
}

Task<> Reaper::run() {
  while (!registry_.is_closing()) {
    co_await registry_.deadlines().wait();
    co_await reap_all_due(kUsualPatience);
  }
}

Task<Result<>> Reaper::open() {
  db::ConversationQueries queries(deps_.database);
  CARREL_CO_TRY(const std::vector<Conversation> rows, co_await queries.all_conversations());
  for (const Conversation& row : rows) {
    std::ignore = co_await lifecycle_.remove_disk(row.discarded_disk);
    // The reaper locks a conversation that a crash left awake, which stores the notice of its loss.
    if (row.awake) registry_.deadlines().look_by(row.key(), 0);
    const ConversationView view = registry_.view_of(row);
    registry_.schedule(view.stored, view.state);
    deps_.placement.files_changed(row.key());
  }
  co_await reap_all_due(kPatienceAtStart);
  deps_.loop.spawn(run());
  co_return Result<>();
}

}  // namespace carrel
