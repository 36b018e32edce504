#include "programs/carreld/cluster_maintenance.h"

#include "lib/async/log.h"

namespace carrel {

namespace {

constexpr int kLeasesBetweenTidying = 2;
constexpr int kLastAttempts = 3;

}  // namespace

void ClusterMaintenance::start() {
  if (!membership_.is_shared()) return;
  conversations_.when_unsaved([this] {
    has_news_ = true;
    changed_.notify();
  });
  tasks_.emplace_back(loop_, keep_house());
  tasks_.emplace_back(loop_, keep_up());
}

Task<> ClusterMaintenance::stop() {
  is_stopping_ = true;
  changed_.notify();
  for (const SideTask& task : tasks_) co_await task.join();
}

Task<Result<>> ClusterMaintenance::upload() {
  const Result<> content = co_await replicator_.upload_what_is_owed();
  CARREL_CO_CHECK(co_await conversations_.save_files());
  co_return content;
}

Task<Result<>> ClusterMaintenance::save_everything() {
  Result<> saved = co_await upload();
  for (int attempt = 1; !saved && attempt < kLastAttempts; ++attempt) saved = co_await upload();
  co_return saved;
}

// Each request does this too. Here it is for what lasts: a revoked token's streams, a live
// sandbox's rules.
Task<> ClusterMaintenance::keep_up() {
  for (Clock::time_point due; !is_stopping_;
       co_await changed_.wait_until(is_stopping_ ? Clock::now() : due)) {
    if (Clock::now() < due) continue;
    std::ignore = co_await membership_.catch_up();
    due = Clock::now() + (membership_.lease() / 5);
  }
}

Task<> ClusterMaintenance::keep_house() {
  std::string trouble;
  for (Clock::time_point tidy_at; !is_stopping_;) {
    has_news_ = false;
    Result<> done = co_await upload();
    if (!is_stopping_ && Clock::now() >= tidy_at) {
      tidy_at = Clock::now() + (kLeasesBetweenTidying * membership_.lease());
      Result<> tidied = co_await conversations_.tidy_after_takeovers();
      if (tidied) tidied = co_await replicator_.delete_doomed_objects();
      if (tidied) tidied = co_await store_.forget_the_old();
      if (done) done = tidied;
    }
    if (const std::string now = done ? "" : done.error().message;
        std::exchange(trouble, now) != now && !done)
      log_error(now);
    if (!is_stopping_ && !(has_news_ && done))
      co_await changed_.wait_until(Clock::now() + (membership_.lease() / 5));
  }
}

}  // namespace carrel
