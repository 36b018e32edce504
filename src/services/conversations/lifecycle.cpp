#include "services/conversations/lifecycle.h"

#include "lib/async/log.h"
#include "lib/base/text.h"
#include "model/text/typed_word.h"
#include "sandbox/live_changes.h"
#include "services/conversations/disk_share.h"
#include "services/conversations/interpreter_bundle.h"

namespace carrel {
namespace {

// Raises stale_image once for each newer digest, and withdraws the notice if the image's name
// points to the conversation's digest again.
void note_newest_image(Conversation& conversation, const std::string& newest) {
  if (newest == conversation.image_digest) {
    conversation.stale_digest.clear();
    std::erase_if(conversation.notices,
                  [](const Notice& notice) { return notice.reason == Reason::stale_image; });
  } else if (std::exchange(conversation.stale_digest, newest) != newest) {
    add_notice(conversation, image_moved_on(conversation.environment));
  }
}

Conversation awake_row(const std::optional<Conversation>& earlier, const ConversationKey& key,
                       const ResolvedSpec& spec, const ResolvedBundles& bundles) {
  Conversation next = earlier.value_or(new_conversation(key, *spec.chosen.environment));
  ++next.generation;
  if (!earlier) next.booking = spec.booking;
  next.image = spec.image_name;
  next.image_digest = spec.image->digest;
  next.awake = true;
  next.additions = spec.additions;
  std::erase_if(next.notices, [](const Notice& notice) {
    return notice.reason == Reason::stale_tools || notice.reason == Reason::tool_unavailable ||
           notice.reason == Reason::service_failed;
  });
  next.bundles = record_of(bundles);
  if (const auto missing = bundles_missing(bundles)) add_notice(next, *missing);
  next.lifetime = spec.chosen.environment->lifetime;
  next.last_active_ms = unix_milliseconds();
  note_newest_image(next, spec.newest_digest);
  return next;
}

void record_start(EventLog& log, const Authority& who, const Conversation& row, bool is_new) {
  if (is_new) log.record(row.key(), "created", asked_by(who).add("environment", row.environment));
  log.record(row.key(), "started",
             asked_by(who).add("generation", row.generation).add("image", row.image_digest));
  for (const BundleRecord& each : row.bundles) {
    log.record(row.key(), "bundle",
               Details()
                   .add("name", each.name)
                   .add("mounted", !each.digest.empty())
                   .add("digest", each.digest)
                   .add("reason", each.reason));
  }
}

}  // namespace

Task<> Lifecycle::save_into(const ConversationLock* lock, Conversation next, Result<>* saved) {
  *saved = co_await registry_.save(lock, std::move(next));
}

// The row is stored before any command can run.
Task<Result<std::shared_ptr<LiveSandbox>>> Lifecycle::start_and_save(
    const ConversationLock* lock, const ResolvedSpec* spec, const ResolvedBundles* bundles) {
  const std::optional<Conversation> earlier = lock->entry().row;
  Conversation next = awake_row(earlier, lock->key(), *spec, *bundles);
  const bool has_files = !next.disk.empty();
  if (!has_files) {
    CARREL_CO_TRY(next.disk, co_await setups_.new_disk(spec, bundles, lock->key().tenant));
  }
  // The row can be saved while the sandbox starts, which hides the wait for the disk, if it changes
  // nothing that others must not see after a failed start.
  Result<> saved;
  std::optional<SideTask> saving;
  std::function<void()> save_meanwhile;
  if (has_files && !spec->chosen.revision && next.additions == earlier->additions)
    save_meanwhile = [&] { saving.emplace(deps_.loop, save_into(lock, next, &saved)); };
  auto started = co_await factory_.start(spec, *bundles, &next, lock->key(), save_meanwhile);
  if (saving) co_await saving->join();
  if (saving && saved && !started) std::ignore = co_await registry_.save(lock, *earlier);
  if (!started && !has_files) std::ignore = co_await remove_disk(next.disk);
  CARREL_CO_TRY(const auto sandbox, std::move(started));
  next.disk = sandbox->machine().disk();
  if (!saving) saved = co_await registry_.save(lock, next, spec->chosen.revision);
  if (saved) {
    co_await deps_.environments.remember(spec->chosen);
    saved = co_await sandbox->machine().keep_disk();
  }
  if (saved && registry_.is_closing()) saved = daemon_stopping();
  if (saved) co_return sandbox;
  co_await sandbox->end("it could not be recorded");
  co_return std::unexpected(saved.error());
}

Task<Result<>> Lifecycle::wake(Who who, const ConversationLock* lock, const ResolvedSpec* spec) {
  ConversationEntry& entry = lock->entry();
  CARREL_CO_CHECK(
      co_await registry_.put_to_sleep(lock, entry.cause_of_end("it ended unexpectedly")));
  CARREL_CO_CHECK(co_await deps_.placement.fetch_files(lock));
  CARREL_CO_TRY(const ResolvedBundles bundles, co_await resolver_.bundles_for(spec));
  const bool is_new = !entry.row;
  if (is_new || entry.row->disk.empty()) CARREL_CO_CHECK(co_await check_disk_share(&deps_, who));
  const bool has_remote_files =
      !is_new && !entry.row->disk.empty() && spec->chosen.environment->remote();
  entry.state = ConversationEntry::Starting{};
  const auto started = co_await start_and_save(lock, spec, &bundles);
  entry.state = ConversationEntry::NoSandbox{};
  // Lost remote files cannot be restored, unlike local files, which the operator could put back. So
  // the conversation is reset.
  if (!started && started.error().code == Code::not_found && has_remote_files) {
    const std::string cause = "its machine no longer had its files";
    const NoticeText notice_text = reset_because(cause);
    CARREL_CO_CHECK(co_await wipe(lock, cause, notice_text));
    co_return co_await wake(who, lock, spec);
  }
  if (!started) co_return std::unexpected(started.error());
  record_start(deps_.event_log, *who, *entry.row, is_new);
  deps_.disks.label(entry.row->disk, owner_label(lock->key()));
  entry.state = ConversationEntry::Started{*started};
  co_await starter_.start(*started, lock->key(), spec);
  signals_.woken.emit(lock->key(), bundles);
  if ((*started)->service_failure.empty()) co_return Result<>();
  Conversation next = *entry.row;
  add_notice(next, services_failed((*started)->service_failure));
  co_return co_await registry_.save(lock, std::move(next));
}

// Puts a running sandbox to sleep if `spec` cannot be applied to it without a restart.
Task<Result<>> Lifecycle::restart_if_needed(const ConversationLock* lock,
                                            const ResolvedSpec* spec) {
  if (!lock->entry().is_alive()) co_return Result<>();
  const Environment& environment = *spec->chosen.environment;
  const LiveSandbox::Origin& origin = lock->entry().sandbox()->origin();
  const std::string_view change =
      origin.remote != environment.remote()                ? "its provider was changed"
      : origin.disk_bytes != environment.limits.disk_bytes ? "its disk limit was changed"
      : origin.user != spec->user                          ? "its user was changed"
      : origin.services != spec->services()                ? "its services were changed"
      : !lock->entry().sandbox()->enforcer().can_adopt(environment.boundary, spec->additions)
          ? "one of its mounts was replaced"
          : "";
  if (change.empty()) co_return Result<>();
  if (lock->entry().is_busy()) {
    co_return fail(Code::conflict,
                   concat("the sandbox is busy, and needs a restart because ", change),
                   "nothing was run; try again when its commands and terminals have ended, or use "
                   "`carrel sleep`");
  }
  CARREL_CO_CHECK(co_await locate_for_use(&deps_.runtime, &spec->boundary));
  co_return co_await registry_.put_to_sleep(lock, std::string(change));
}

Task<Result<>> Lifecycle::refresh(const ConversationLock* lock, const ResolvedSpec* spec) {
  const std::shared_ptr<LiveSandbox> guest = lock->entry().sandbox();
  const bool has_more = spec->additions != lock->entry().row->additions;
  if (spec->chosen.revision)
    CARREL_CO_CHECK(co_await locate_for_use(&deps_.runtime, &spec->boundary));
  CARREL_CO_CHECK(co_await guest->adopt(spec->chosen.environment));
  CARREL_CO_CHECK(co_await guest->enforcer().adopt(spec->chosen.environment, spec->additions));
  lock->entry().row->lifetime = spec->chosen.environment->lifetime;
  const Conversation& stored = *lock->entry().row;
  const std::string& known =
      stored.stale_digest.empty() ? stored.image_digest : stored.stale_digest;
  if (has_more || spec->chosen.revision || spec->newest_digest != known) {
    Conversation next = stored;
    next.additions = spec->additions;
    note_newest_image(next, spec->newest_digest);
    CARREL_CO_CHECK(co_await registry_.save(lock, std::move(next), spec->chosen.revision));
    co_await deps_.environments.remember(spec->chosen);
  }
  co_return co_await note_stale_setup(lock);
}

Task<Result<>> Lifecycle::note_stale_setup(const ConversationLock* lock) {
  const std::shared_ptr<LiveSandbox> guest = lock->entry().sandbox();
  const std::shared_ptr<const ToolSettings> settings =
      tools_for(deps_, guest->environment(), *guest->origin().image, lock->row()->booking.get());
  const ResolvedBundles wanted = co_await deps_.bundles.resolve(settings, Bundles::Purpose::news);
  const std::vector<std::string> changes = bundle_changes(guest->origin().bundles, wanted);
  const std::vector<HostMount>& mounts = guest->environment().boundary.mounts;
  const bool other_mounts = !guest->enforcer().began_with(mounts);
  const std::string difference =
      concat(other_mounts ? wire::encode(mounts) : "", join(changes, ";"));
  if (difference == guest->told_difference) co_return Result<>();
  Conversation next = *lock->entry().row;
  std::erase_if(next.notices,
                [](const Notice& notice) { return notice.reason == Reason::stale_tools; });
  if (!difference.empty())
    add_notice(next, setup_moved_on(next.environment, other_mounts, changes));
  CARREL_CO_CHECK(co_await registry_.save(lock, std::move(next)));
  guest->told_difference = difference;
  co_return Result<>();
}

Task<Result<std::optional<ConversationEntry::BeforeStart>>> Lifecycle::ensure_running(
    Who who, const ConversationLock* lock, const ResolvedSpec* spec) {
  const ConversationEntry& entry = lock->entry();
  CARREL_CO_CHECK(co_await restart_if_needed(lock, spec));
  if (entry.is_alive()) {
    const Result<> refreshed = co_await refresh(lock, spec);
    if (!refreshed && (entry.is_alive() || !is_retryable(refreshed.error().code)))
      co_return std::unexpected(refreshed.error());
  }
  std::optional<ConversationEntry::BeforeStart> before;
  if (!entry.is_alive()) {
    if (!entry.owes_notice()) before = ConversationEntry::BeforeStart{entry.row};
    CARREL_CO_CHECK(co_await wake(who, lock, spec));
  }
  CARREL_CO_CHECK(co_await factory_.catch_up(entry.sandbox(), spec));
  co_return before;
}

Task<Result<>> Lifecycle::undo_start(const ConversationLock* lock) {
  const std::string cause = "the request that it was started for was refused";
  std::optional<Conversation> earlier = lock->entry().started()->before->row;
  if (!earlier) co_return co_await remove(lock, cause, Details());
  co_await lock->entry().end_sandbox(cause);
  const std::string made = earlier->disk.empty() ? lock->row()->disk : "";
  if (!made.empty()) earlier->discarded_disk = made;
  earlier->generation = lock->row()->generation;
  earlier->additions = lock->row()->additions;
  // This end gets no notice, since nobody had anything in the sandbox to lose.
  CARREL_CO_CHECK(co_await registry_.save(lock, *earlier));
  co_return co_await remove_disk(made);
}

Task<Result<>> Lifecycle::remove_disk(std::string disk) {
  if (disk.empty()) co_return Result<>();
  CARREL_CO_CHECK(co_await deps_.placement.forget_disk(disk));
  co_return co_await deps_.disks.remove(std::move(disk));
}

Task<Result<>> Lifecycle::check_all_is_applied(const ConversationLock* lock) {
  if (lock->row()->disk.empty()) co_return Result<>();
  const Boundary boundary = (co_await resolver_.boundary_of(lock->row())).value_or(Boundary());
  Result<> is_here;
  if (has_mount(boundary.mounts, MountMode::review))
    is_here = co_await deps_.placement.fetch_files(lock);
  wire::ChangesCall call = changes_call(wire::ChangesCall::Action::list, boundary);
  call.conversation = lock->key().id;
  Result<wire::ChangeReport> report = co_await deps_.disks.on_changes(lock->row()->disk, call);
  if (!is_here) report = std::unexpected(is_here.error());
  if (report && !report->has_unapplied_work()) co_return Result<>();
  const std::string id = typed_word(lock->key().id);
  std::vector<std::string> remedies = report ? report->remarks : std::vector<std::string>();
  if (!report || report->has_unapplied_files)
    remedies.insert(remedies.begin(), concat("see `carrel diff ", id,
                                             "`, and keep them with `carrel apply ", id, "`"));
  co_return fail(
      Code::unapplied_changes,
      concat("the conversation ", quote(lock->key().id),
             !report ? " may have changes that are not applied: " + report.error().message
             : report->has_unapplied_files   ? concat(" has changes that are not applied: ",
                                                      count_changes(summarize(report->changes, 0)))
             : report->has_unapplied_commits ? " has commits that the host's repository lacks"
                                             : " has work that the host lacks"),
      concat("nothing was deleted; ", join(remedies, "; "), "; --force gives them up"));
}

// The notice is stored before any file goes, and the row names the old disk until it has gone.
Task<Result<>> Lifecycle::wipe(const ConversationLock* lock, std::string cause,
                               NoticeText notice_text, const Snapshot* replacement) {
  co_await lock->entry().end_sandbox(cause);
  if (!lock->entry().row) co_return Result<>();
  signals_.stopped.emit(lock->entry().row->key(), false);
  // Remove the disk that the last reset may have failed to remove, since the row is about to forget
  // it.
  CARREL_CO_CHECK(co_await remove_disk(lock->entry().row->discarded_disk));
  if (lock->entry().row->disk.empty() && replacement == nullptr) co_return Result<>();
  notice_text = co_await resolver_.mention_mounts(&*lock->entry().row, notice_text);
  Conversation next = *lock->entry().row;
  next.awake = false;
  next.discarded_disk = next.disk;
  forget_files(next);
  note_loss(next, notice_text);
  if (replacement != nullptr) {
    next.disk = replacement->disk;
    next.image = replacement->image;
    next.image_digest = replacement->image_digest;
    next.last_active_ms = unix_milliseconds();
    registry_.schedule(next, ConversationState::asleep);
  }
  CARREL_CO_CHECK(co_await registry_.save(lock, next));
  if (replacement != nullptr) CARREL_CO_CHECK(co_await deps_.disks.keep_draft(next.disk));
  co_return co_await remove_disk(next.discarded_disk);
}

Task<Result<>> Lifecycle::remove(const ConversationLock* lock, std::string cause, Details by) {
  co_await lock->entry().end_sandbox(cause);
  signals_.stopped.emit(lock->key(), true);
  // Delete the files first. A row without files gives a clear error, which `carrel rm` fixes,
  // whereas files without a row would stay for ever.
  CARREL_CO_TRY(const std::vector<Snapshot> snapshots,
                co_await queries_.list_snapshots(lock->key()));
  for (const Snapshot& each : snapshots) CARREL_CO_CHECK(co_await remove_disk(each.disk));
  CARREL_CO_CHECK(co_await remove_disk(lock->row()->discarded_disk));
  CARREL_CO_CHECK(co_await remove_disk(lock->row()->disk));
  // Flushed now, so that followers are woken, and a new conversation of this id starts clean.
  deps_.event_log.record(lock->key(), "removed", by);
  deps_.event_log.flush();
  CARREL_CO_CHECK(co_await deps_.event_log.delete_most(lock->key()));
  CARREL_CO_CHECK(co_await registry_.erase(lock));
  co_await deps_.database.shrink();
  log_info("removed a conversation",
           by.add("tenant", lock->key().tenant).add("conversation", lock->key().id));

  co_return Result<>();
}

}  // namespace carrel
