#include "services/conversations/changes.h"

#include "lib/base/text.h"
#include "model/environment/command.h"
#include "sandbox/live_changes.h"

namespace carrel {

Task<Result<Changes::Access>> Changes::open(Who who, std::string id,
                                            std::vector<std::string> paths) {
  CARREL_CO_TRY(ConversationLock lock, co_await registry_.lock(who, id));
  CARREL_CO_CHECK(require_shell(*who));
  for (const std::string& path : paths) CARREL_CO_CHECK(check_path(path));
  CARREL_CO_CHECK(co_await deps_.placement.fetch_files(&lock));
  CARREL_CO_TRY(const Boundary boundary, co_await resolver_.boundary_of(lock.row()));
  Access access{std::move(lock), changes_call(Action::list, boundary)};
  access.call.conversation = id;
  // The changes in a mount that has since been replaced can still be applied.
  if (!has_mount(boundary.mounts, MountMode::review)) {
    const Result<wire::ChangeReport> earlier = co_await perform(&access, Action::list);
    if (earlier && earlier->changes.empty() && !earlier->has_unapplied_work())
      co_return fail(Code::conflict,
                     concat("the conversation ", quote(id), " has no review mount",
                            has_mount(boundary.mounts, MountMode::rw)
                                ? ", and what it writes in an rw mount is on the host already"
                                : ""),
                     "mount a folder with --mount SOURCE:TARGET:review");
  }
  access.call.paths = std::move(paths);
  co_return access;
}

Task<Result<>> Changes::check_may_apply(Who who, std::string id) {
  CARREL_CO_CHECK(co_await registry_.read(who, std::move(id)));
  co_return require_admin(*who, "apply changes to the host");
}

Changes::Report Changes::perform(const Access* access, Action action) {
  wire::ChangesCall call = access->call;
  call.action = action;
  // A conversation without files has no changes, like a disk that does not exist.
  const std::string& disk = access->lock.row()->disk;
  return deps_.disks.on_changes(disk.empty() ? "none" : disk, std::move(call));
}

Task<Result<>> Changes::tell_model(const Access* access, std::string what) {
  Conversation next = *access->lock.row();
  add_notice(next, changes_reverted(what));
  drop_user_notices(next.notices, Reason::changes_reverted);
  co_return co_await registry_.save(&access->lock, std::move(next));
}

void Changes::record(Who who, const Access& access, std::string_view type,
                     const wire::ChangeReport& report) {
  Details details = asked_by(*who).add("changes", count_changes(summarize(report.changes, 0)));
  if (!report.commit.empty())
    details.add("branch", access.call.branch).add("commit", report.commit);
  deps_.event_log.record(access.lock.key(), type, details);
  deps_.placement.files_rewritten(access.lock.key());
}

Changes::Report Changes::read(Who who, std::string id, Action form, std::vector<std::string> paths,
                              uint64_t largest_compared) {
  CARREL_CO_TRY(Access access, co_await open(who, std::move(id), std::move(paths)));
  access.call.largest_compared = largest_compared;
  co_return co_await perform(&access, form);
}

Changes::Report Changes::apply(Who who, std::string id, std::vector<std::string> paths,
                               bool force) {
  CARREL_CO_CHECK(co_await check_may_apply(who, id));
  CARREL_CO_TRY(Access access, co_await open(who, std::move(id), std::move(paths)));
  access.call.force = force;
  // A conflict must not cost the sandbox its processes.
  if (access.lock.entry().is_alive()) {
    CARREL_CO_TRY(const wire::ChangeReport trial, co_await perform(&access, Action::try_apply));
    if (trial.changes.empty()) co_return trial;
    CARREL_CO_CHECK(co_await registry_.put_to_sleep_if_idle(
        &access.lock, "its changes were applied to the user's files"));
  }
  CARREL_CO_TRY(const wire::ChangeReport report, co_await perform(&access, Action::apply));
  record(who, access, "apply", report);
  co_return report;
}

Changes::Report Changes::make_branch(Who who, std::string id, std::string branch) {
  CARREL_CO_CHECK(co_await check_may_apply(who, id));
  CARREL_CO_TRY(Access access, co_await open(who, std::move(id), {}));
  access.call.branch = std::move(branch);
  CARREL_CO_TRY(const wire::ChangeReport report, co_await perform(&access, Action::make_branch));
  record(who, access, "apply", report);
  co_return report;
}

Changes::Report Changes::discard(Who who, std::string id, std::vector<std::string> paths) {
  CARREL_CO_TRY(const Access access, co_await open(who, std::move(id), std::move(paths)));
  CARREL_CO_CHECK(co_await perform(&access, Action::try_discard));
  // On a full disk the notices can be stored only once the discard has made room.
  const Result<> stopped =
      co_await registry_.put_to_sleep_if_idle(&access.lock, "its changes were discarded");
  if (access.lock.entry().is_alive()) CARREL_CO_CHECK(stopped);
  const std::string what = access.call.paths.empty()
                               ? "discarded all the changes in the private copy of their files"
                               : "discarded the changes at " + quote(join(access.call.paths, ", "));
  const Result<> told = co_await tell_model(&access, what);
  CARREL_CO_TRY(const wire::ChangeReport report, co_await perform(&access, Action::discard));
  if (!told) CARREL_CO_CHECK(co_await tell_model(&access, what));
  record(who, access, "discard", report);
  co_return report;
}

Changes::Report Changes::undo(Who who, std::string id) {
  CARREL_CO_TRY(const Access access, co_await open(who, std::move(id), {}));
  CARREL_CO_CHECK(co_await perform(&access, Action::try_undo));
  CARREL_CO_CHECK(co_await registry_.put_to_sleep_if_idle(&access.lock, "a turn was undone"));
  CARREL_CO_CHECK(co_await tell_model(
      &access, "undid one or more of the last turns in the private copy of their files"));
  CARREL_CO_CHECK(co_await perform(&access, Action::undo));
  CARREL_CO_TRY(const wire::ChangeReport left, co_await perform(&access, Action::list));
  record(who, access, "undo", left);
  co_return left;
}

}  // namespace carrel
