#include "services/conversations/snapshots.h"

#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "model/conversation/nodes.h"
#include "sandbox/freeze.h"
#include "services/conversations/disk_share.h"

namespace carrel {
namespace {

constexpr size_t kMostSnapshots = 100;

std::unexpected<Error> has_no_files(const std::string& id) {
  return fail(Code::conflict,
              concat("the conversation ", quote(id), " is empty, so there is nothing to copy"),
              "run something in it first");
}

std::unexpected<Error> exists_already(const std::string& id) {
  return fail(Code::conflict, concat("the conversation ", quote(id), " exists already"),
              "choose another id for the copy");
}

}  // namespace

Task<Result<std::shared_ptr<Fd>>> Snapshots::open_disk(std::string disk) {
  CARREL_CO_CHECK(co_await deps_.placement.fetch_disk(disk));
  co_return co_await deps_.disks.open(std::move(disk));
}

Task<Result<Snapshots::FreezeGuard>> Snapshots::freeze_files(Who who,
                                                             const ConversationLock* lock) {
  if (lock->row()->disk.empty()) co_return has_no_files(lock->key().id);
  CARREL_CO_CHECK(co_await deps_.placement.fetch_files(lock));
  FreezeGuard frozen;
  CARREL_CO_TRY(frozen.files, co_await open_disk(lock->row()->disk));
  if (!lock->entry().sandbox() || lock->entry().sandbox()->freezer) co_return frozen;
  frozen.sandbox = registry_.open_handle({*who}, lock->key(), lock->entry().sandbox());
  CARREL_CO_TRY(frozen.freezer, co_await freeze(frozen.sandbox));
  co_return frozen;
}

Task<Result<Snapshot>> Snapshots::find_snapshot(ConversationKey key, std::string name) {
  CARREL_CO_TRY(const std::vector<Snapshot> all, co_await queries_.list_snapshots(key));
  if (const auto found = std::ranges::find(all, name, &Snapshot::name); found != all.end())
    co_return *found;
  co_return fail(Code::not_found,
                 concat("the conversation ", quote(key.id), " has no snapshot ", quote(name)),
                 "`carrel snapshot ls` lists them");
}

Task<Result<Snapshot>> Snapshots::draft_copy(Who who, const ConversationLock* lock,
                                             std::optional<std::string> snapshot) {
  const Conversation& stored = *lock->row();
  Snapshot copy{
      .image = stored.image, .image_digest = stored.image_digest, .generation = stored.generation};
  FreezeGuard frozen;
  if (snapshot) {
    CARREL_CO_TRY(copy, co_await find_snapshot(lock->key(), *snapshot));
    auto files = co_await open_disk(copy.disk);
    if (!files && files.error().code == Code::not_found) {
      co_return fail(Code::not_found,
                     concat("the snapshot ", quote(*snapshot),
                            " has lost its files, as when its removal is cut short"),
                     "the conversation is unchanged; finish with `carrel snapshot rm`");
    }
    CARREL_CO_TRY(frozen.files, std::move(files));
  } else {
    CARREL_CO_TRY(frozen, co_await freeze_files(who, lock));
  }
  copy.created_ms = unix_milliseconds();
  const std::string source = snapshot ? copy.disk : stored.disk;
  const bool is_running = !snapshot && lock->entry().sandbox() != nullptr;
  CARREL_CO_TRY(copy.disk, co_await deps_.disks.draft_copy(source, is_running));
  // If the processes ran too soon, the copy may be torn.
  Result<> whole = co_await thaw(frozen.freezer);
  if (whole) whole = co_await deps_.disks.sync();
  if (whole) co_return copy;
  deps_.disks.discard_draft(copy.disk);
  co_return std::unexpected(whole.error());
}

Task<Result<std::string>> Snapshots::draft_disk(Who who, ConversationKey owner, std::string disk) {
  CARREL_CO_TRY(const ConversationLock lock, co_await registry_.lock(std::move(owner)));
  if (lock.row() == nullptr || lock.row()->disk != disk || !lock.entry().sandbox())
    co_return co_await deps_.disks.draft_copy(std::move(disk), false);
  CARREL_CO_TRY(const Snapshot copy, co_await draft_copy(who, &lock, std::nullopt));
  co_return copy.disk;
}

Task<Result<Snapshot>> Snapshots::create(Who who, std::string id, std::optional<std::string> name) {
  CARREL_CO_TRY(const ConversationLock lock, co_await registry_.lock(who, std::move(id)));
  CARREL_CO_CHECK(require_shell(*who));
  if (name && !is_plain_name(*name)) {
    co_return fail(Code::invalid_request, concat(quote(*name), " is not a snapshot's name"),
                   std::string(kPlainNameRule));
  }
  CARREL_CO_TRY(const std::vector<Snapshot> earlier, co_await queries_.list_snapshots(lock.key()));
  if (name && std::ranges::count(earlier, *name, &Snapshot::name) > 0) {
    co_return fail(Code::conflict, concat("there is a snapshot ", quote(*name), " already"),
                   "choose another name, or remove that one");
  }
  if (earlier.size() >= kMostSnapshots) {
    co_return fail(Code::too_large,
                   concat("the conversation is at the limit of ", kMostSnapshots, " snapshots"),
                   "remove some");
  }
  CARREL_CO_CHECK(co_await check_disk_share(&deps_, who));
  CARREL_CO_TRY(Snapshot made, co_await draft_copy(who, &lock, std::nullopt));
  made.name = name.value_or("snap-" + made.disk.substr(0, 10));
  const Result<> saved = co_await queries_.add_snapshot(lock.key(), made);
  if (!saved) deps_.disks.discard_draft(made.disk);
  CARREL_CO_CHECK(saved);
  CARREL_CO_CHECK(co_await deps_.disks.keep_draft(made.disk));
  deps_.disks.label(made.disk, owner_label(lock.key(), made.name));
  deps_.placement.files_changed(lock.key());
  deps_.event_log.record(lock.key(), "snapshot",
                         asked_by(*who).add("action", "create").add("name", made.name));
  co_return made;
}

Task<Result<std::vector<std::string>>> Snapshots::left_out(Who who, std::string id) {
  CARREL_CO_TRY(const Conversation row, co_await registry_.read(who, std::move(id)));
  const Boundary boundary = (co_await resolver_.boundary_of(&row)).value_or(Boundary());
  std::vector<std::string> targets;
  for (const HostMount& mount : boundary.mounts) {
    if (mount.mode == MountMode::rw) targets.push_back(mount.target);
  }
  co_return targets;
}

Task<Result<std::vector<Snapshot>>> Snapshots::list(Who who, std::string id) {
  CARREL_CO_TRY(const Conversation row, co_await registry_.read(who, std::move(id)));
  co_return co_await queries_.list_snapshots(row.key());
}

Task<Result<ConversationView>> Snapshots::restore(Who who, std::string id, std::string snapshot) {
  CARREL_CO_TRY(const ConversationLock lock, co_await registry_.lock(who, std::move(id)));
  CARREL_CO_CHECK(require_shell(*who));
  CARREL_CO_TRY(const Snapshot copy, co_await draft_copy(who, &lock, snapshot));
  const NoticeText notice_text = restored_to(snapshot);
  const Result<> replaced =
      co_await lifecycle_.wipe(&lock, "it was put back to a snapshot", notice_text, &copy);
  if (lock.row()->disk != copy.disk) deps_.disks.discard_draft(copy.disk);
  CARREL_CO_CHECK(replaced);
  deps_.event_log.record(lock.key(), "snapshot",
                         asked_by(*who).add("action", "restore").add("name", snapshot));
  co_return registry_.view_of(*lock.row());
}

Task<Result<>> Snapshots::remove(Who who, std::string id, std::string snapshot) {
  CARREL_CO_TRY(const ConversationLock lock, co_await registry_.lock(who, std::move(id)));
  CARREL_CO_CHECK(require_shell(*who));
  CARREL_CO_TRY(const Snapshot found, co_await find_snapshot(lock.key(), snapshot));
  CARREL_CO_CHECK(co_await lifecycle_.remove_disk(found.disk));
  deps_.event_log.record(lock.key(), "snapshot",
                         asked_by(*who).add("action", "remove").add("name", snapshot));
  co_return co_await queries_.delete_snapshot(lock.key(), snapshot);
}

// The two locks are taken one after the other, so that forks in both directions cannot wait for
// each other.
Task<Result<ConversationView>> Snapshots::fork(Who who, std::string id, std::string copy,
                                               std::optional<std::string> snapshot,
                                               std::shared_ptr<const Booking> booking) {
  CARREL_CO_CHECK(co_await registry_.read(who, id));
  CARREL_CO_CHECK(require_shell(*who));
  CARREL_CO_CHECK(co_await check_disk_share(&deps_, who));
  // The copy starts on the same node as its source.
  const Claim here{.may_make = true};
  if (!booking) {
    const Result<ConversationLock> early = co_await registry_.lock(who, copy, here);
    if (is_elsewhere(early) || (early && early->row() != nullptr)) co_return exists_already(copy);
    if (!early) co_return std::unexpected(early.error());
  }
  const ConversationKey key{who->scope.tenant, copy};
  Conversation made;
  // Keeps the environment and the image from being removed until the row names them.
  ChosenEnvironment chosen;
  Result<std::shared_ptr<const Image>> image;
  {
    CARREL_CO_TRY(const ConversationLock source, co_await registry_.lock(who, id));
    const std::shared_ptr<const Booking> terms = source.row()->booking;
    if (!booking && terms && !terms->narrowing.shut.empty())
      co_return fail(
          Code::conflict,
          concat(quote(id), " has network rules of its own, which a copy would lose"),
          "copy it with the E2B SDK's fork(), or lift its rules first with updateNetwork()");
    // Fetch the files before the source's notices are copied, since fetching may add a notice.
    if (!snapshot) CARREL_CO_CHECK(co_await deps_.placement.fetch_files(&source));
    const EnvironmentChoice its_own;
    CARREL_CO_TRY(chosen,
                  co_await deps_.environments.resolve(who, its_own, source.row()->environment));
    made = new_conversation(key, *chosen.environment);
    made.booking = std::move(booking);
    // The copy may continue the same transcript, so it needs the notices that its source has not
    // yet been given.
    made.notices = source.row()->notices;
    // An approval applies to one conversation only, so the copy inherits none.
    made.additions = source.row()->additions;
    std::erase_if(made.additions, [](const Addition& each) { return each.is_approval(); });
    if (made.booking && !made.booking->narrowing.shut.empty())
      made.additions = without_hosts(made.additions);
    if (snapshot || !source.row()->disk.empty()) {
      CARREL_CO_TRY(const Snapshot files, co_await draft_copy(who, &source, snapshot));
      image = deps_.images.find(files.image_digest);
      made.disk = files.disk;
      made.image = files.image;
      made.image_digest = files.image_digest;
      const bool has_name =
          terms && terms->state == Booking::State::snapshot && !terms->template_name.empty();
      NoticeText notice_text =
          snapshot ? restored_to(*snapshot) : forked_from(has_name ? terms->template_name : id);
      if (snapshot) notice_text = co_await resolver_.mention_mounts(&made, notice_text);
      made.notices = add_notices(made.notices, notice_text, 0, random_id());
      // Nobody has worked in a template, so a sandbox that is made from one has lost nothing.
      if (terms && !terms->build_id.empty()) made.notices.clear();
    }
    for (Notice& notice : made.notices) {
      notice.id = concat(random_id(), "-", audience_name(notice.audience));
      notice.generation = 0;
    }
    deps_.event_log.record(source.key(), "fork", asked_by(*who).add("copy", copy));
  }
  AtExit discard([&] {
    if (!made.disk.empty()) deps_.disks.discard_draft(made.disk);
  });
  Result<ConversationLock> taken = co_await registry_.lock(key, here);
  if (is_elsewhere(taken) || (taken && taken->row() != nullptr)) co_return exists_already(copy);
  CARREL_CO_TRY(const ConversationLock lock, std::move(taken));
  CARREL_CO_CHECK(co_await registry_.save(&lock, made));
  deps_.event_log.record(key, "created",
                         asked_by(*who).add("environment", made.environment).add("source", id));
  discard.dismiss();
  if (!made.disk.empty()) CARREL_CO_CHECK(co_await deps_.disks.keep_draft(made.disk));
  deps_.disks.label(made.disk, owner_label(key));
  registry_.schedule(made, registry_.view_of(made).state);
  co_return registry_.view_of(made);
}

Task<Result<NamedImage>> Snapshots::commit(Who who, std::string id, std::string name) {
  CARREL_CO_TRY(const ConversationLock lock, co_await registry_.lock(who, std::move(id)));
  CARREL_CO_TRY(name, Images::check_addition(*who, wire::CommitImage{}, name));
  if (const auto base = deps_.images.find(lock.row()->image_digest))
    CARREL_CO_CHECK(co_await deps_.images.obtain(*base));
  CARREL_CO_TRY(const FreezeGuard frozen, co_await freeze_files(who, &lock));
  CARREL_CO_TRY(const auto parent, deps_.images.find(lock.row()->image_digest));
  const ContentJob job{.call = wire::CommitImage{*parent}, .input = frozen.files};
  // Unlike a pulled image, this image could not be fetched again after a power cut, so it is synced
  // first.
  const auto before_naming = [&] { return thaw_and_sync(&frozen); };
  CARREL_CO_TRY(const NamedImage image, co_await deps_.images.add(name, job, before_naming));
  deps_.event_log.record(lock.key(), "commit",
                         asked_by(*who).add("image", name).add("digest", image.image->digest));
  co_return image;
}

Task<Result<>> Snapshots::thaw_and_sync(const FreezeGuard* frozen) {
  CARREL_CO_CHECK(co_await thaw(frozen->freezer));
  co_return co_await deps_.images.sync();
}

}  // namespace carrel
