#include "cluster/maintenance.h"

#include "cluster/owner_queries.h"
#include "lib/async/log.h"

namespace carrel::cluster {

namespace {

constexpr int kLeasesBetweenTidying = 2;
constexpr int64_t kChoresAtOnce = 100;
constexpr int kLastAttempts = 3;

}  // namespace

void Maintenance::start() {
  if (!membership_.is_shared()) return;
  backups_.became_unsaved.subscribe([this] {
    has_unsaved_ = true;
    changed_.notify();
  });
  tasks_.emplace_back(conversations_.deps.loop, keep_tidying());
  tasks_.emplace_back(conversations_.deps.loop, keep_catching_up());
}

Task<> Maintenance::stop() {
  is_stopping_ = true;
  changed_.notify();
  for (const SideTask& task : tasks_) co_await task.join();
}

Task<Result<>> Maintenance::upload() {
  const Result<> content = co_await replicator_.upload_pending();
  CARREL_CO_CHECK(co_await backups_.save_files());
  co_return content;
}

Task<Result<>> Maintenance::save_everything() {
  Result<> saved = co_await upload();
  for (int attempt = 1; !saved && attempt < kLastAttempts; ++attempt) saved = co_await upload();
  co_return saved;
}

Task<Result<>> Maintenance::tidy_after_takeovers() {
  db::TreeQueries trees(conversations_.deps.database);
  db::OwnerQueries owners(conversations_.deps.database);
  const std::string& self = membership_.self().id;
  for (bool more = true; more;) {
    CARREL_CO_TRY(const std::vector<std::string> disks,
                  co_await trees.claim_chores(self, kChoresAtOnce));
    for (const std::string& disk : disks) {
      CARREL_CO_CHECK(co_await conversations_.lifecycle.remove_disk(disk));
      CARREL_CO_CHECK(co_await trees.finish_chore(self, disk));
    }
    more = std::ssize(disks) == kChoresAtOnce;
  }
  if (!membership_.can_tell_loss()) co_return Result<>();
  // These conversations are past their deadline, and no caller may ever ask for them. Locking each
  // takes it over, so that the reaper sees it.
  CARREL_CO_TRY(const std::vector<ConversationKey> overdue,
                co_await owners.claim_overdue(kChoresAtOnce));
  for (const ConversationKey& key : overdue)
    std::ignore = co_await conversations_.registry.lock(key);
  co_return Result<>();
}

// Each request also catches up with other nodes' changes. This loop does so for work that outlasts
// a request: a revoked token's streams, and a live sandbox's rules.
Task<> Maintenance::keep_catching_up() {
  for (Clock::time_point due; !is_stopping_;
       co_await changed_.wait_until(is_stopping_ ? Clock::now() : due)) {
    if (Clock::now() < due) continue;
    std::ignore = co_await membership_.catch_up();
    due = Clock::now() + (membership_.lease() / 5);
  }
}

Task<> Maintenance::keep_tidying() {
  db::NodeQueries nodes(conversations_.deps.database);
  std::string last_error;
  for (Clock::time_point tidy_at; !is_stopping_;) {
    has_unsaved_ = false;
    Result<> done = co_await upload();
    if (!is_stopping_ && Clock::now() >= tidy_at) {
      tidy_at = Clock::now() + (kLeasesBetweenTidying * membership_.lease());
      Result<> tidied = co_await tidy_after_takeovers();
      if (tidied) tidied = co_await replicator_.delete_due_objects();
      if (tidied) tidied = co_await nodes.prune();
      if (done) done = tidied;
    }
    if (const std::string now = done ? "" : done.error().message;
        std::exchange(last_error, now) != now && !done)
      log_error(now);
    if (!is_stopping_ && !(has_unsaved_ && done))
      co_await changed_.wait_until(Clock::now() + (membership_.lease() / 5));
  }
}

}  // namespace carrel::cluster
