#include "services/conversations/reaper.h"

#include "lib/async/catching.h"
#include "lib/async/log.h"
#include "lib/base/quantity.h"
#include "model/conversation/lifetime.h"
#include "model/conversation/nodes.h"

namespace carrel {
namespace {

constexpr auto kUsualPatience = std::chrono::milliseconds(250);
// The first caller must not see a conversation that is past its deadline.
constexpr auto kPatienceAtStart = std::chrono::seconds(30);

}  // namespace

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
  if (deadline->step == Deadline::Step::end_booking) co_return co_await terms_.expire(&lock);
  const bool only_sleep = deadline->step == Deadline::Step::sleep;
  const std::string cause =
      "it was idle for " +
      format_duration(only_sleep ? row.lifetime.sleep_after : row.lifetime.reset_after);
  if (only_sleep) co_return co_await registry_.put_to_sleep(&lock, cause);
  // A running sandbox could make a change between the check and the reset.
  const Result<Boundary> boundary = co_await resolver_.boundary_of(&row);
  if (boundary && has_mount(boundary->mounts, MountMode::review))
    CARREL_CO_CHECK(co_await registry_.put_to_sleep(&lock, cause));
  if (const Result<> applied = co_await lifecycle_.check_all_is_applied(&lock); !applied) {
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
