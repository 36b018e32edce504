// The part of Conversations that copies files: snapshots, forks and commits.
#include <algorithm>

#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "model/plan/plan.h"
#include "services/conversations/conversations.h"
#include "services/conversations/turn.h"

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

// A conversation's files while nothing changes them. Destroying it lets the sandbox go on.
class Conversations::Stillness {
 public:
  std::shared_ptr<Fd> files;
  // These two are null if it is asleep, or paused.
  std::shared_ptr<SandboxHandle> sandbox;
  std::shared_ptr<Channel> freezer;

  // Fails if the processes got away too soon, since the copy may then be torn.
  Task<Result<>> release() const {
    if (!freezer) co_return Result<>();
    co_await freezer->write(wire::Stream::in, "r");
    const Result<Exit> exit = co_await follow(freezer, nullptr);
    co_return check_file_call(exit);
  }
};

Task<Result<std::shared_ptr<Fd>>> Conversations::open_disk(std::string disk) {
  CARREL_CO_CHECK(co_await replicator_.obtain(layout::kDisks, disk));
  co_return co_await provider_.open_disk(std::move(disk));
}

Task<Result<Conversations::Stillness>> Conversations::hold_still(Who who, const Turn* turn) {
  if (turn->stored()->disk.empty()) co_return has_no_files(turn->key().id);
  CARREL_CO_CHECK(co_await fetch_files(&turn->slot()));
  Stillness still;
  CARREL_CO_TRY(still.files, co_await open_disk(turn->stored()->disk));
  if (!turn->slot().guest || turn->slot().guest->freezer) co_return still;
  still.sandbox = revisit({*who}, turn->key(), turn->slot().guest);
  CARREL_CO_TRY(still.freezer, co_await freeze(who, turn));
  co_return still;
}

Task<Result<Snapshot>> Conversations::find_snapshot(ConversationKey key, std::string name) {
  CARREL_CO_TRY(const std::vector<Snapshot> all, co_await store_.list_snapshots(key));
  if (const auto found = std::ranges::find(all, name, &Snapshot::name); found != all.end())
    co_return *found;
  co_return fail(Code::not_found,
                 concat("the conversation ", quote(key.id), " has no snapshot ", quote(name)),
                 "`carrel snapshot ls` lists them");
}

Task<Result<Snapshot>> Conversations::draft_copy(Who who, const Turn* turn,
                                                 std::optional<std::string> snapshot) {
  const Conversation& stored = *turn->stored();
  Snapshot copy{
      .image = stored.image, .image_digest = stored.image_digest, .generation = stored.generation};
  Stillness still;
  if (snapshot) {
    CARREL_CO_TRY(copy, co_await find_snapshot(turn->key(), *snapshot));
    auto files = co_await open_disk(copy.disk);
    if (!files && files.error().code == Code::not_found) {
      co_return fail(Code::not_found,
                     concat("the snapshot ", quote(*snapshot),
                            " has lost its files, as when its removal is cut short"),
                     "the conversation is unchanged; finish with `carrel snapshot rm`");
    }
    CARREL_CO_TRY(still.files, std::move(files));
  } else {
    CARREL_CO_TRY(still, co_await hold_still(who, turn));
  }
  copy.created_ms = unix_milliseconds();
  CARREL_CO_TRY(copy.disk, co_await provider_.draft_copy(still.files));
  Result<> whole = co_await still.release();
  if (whole) whole = co_await provider_.sync_disks();
  if (whole) co_return copy;
  provider_.discard_draft(copy.disk);
  co_return std::unexpected(whole.error());
}

Task<Result<Snapshot>> Conversations::snapshot(Who who, std::string id,
                                               std::optional<std::string> name) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  CARREL_CO_CHECK(require_shell(*who));
  if (name && !is_plain_name(*name)) {
    co_return fail(Code::invalid_request, concat(quote(*name), " is not a snapshot's name"),
                   std::string(kPlainNameRule));
  }
  CARREL_CO_TRY(const std::vector<Snapshot> earlier, co_await store_.list_snapshots(turn.key()));
  if (name && std::ranges::count(earlier, *name, &Snapshot::name) > 0) {
    co_return fail(Code::conflict, concat("there is a snapshot ", quote(*name), " already"),
                   "choose another name, or remove that one");
  }
  if (earlier.size() >= kMostSnapshots) {
    co_return fail(Code::too_large,
                   concat("the conversation is at the limit of ", kMostSnapshots, " snapshots"),
                   "remove some");
  }
  CARREL_CO_TRY(Snapshot made, co_await draft_copy(who, &turn, std::nullopt));
  made.name = name.value_or("snap-" + made.disk.substr(0, 10));
  const Result<> saved = co_await store_.add_snapshot(turn.key(), made);
  if (!saved) provider_.discard_draft(made.disk);
  CARREL_CO_CHECK(saved);
  CARREL_CO_CHECK(co_await provider_.keep_draft(made.disk));
  owe_copy(turn.key());
  event_log_.record(turn.key(), "snapshot",
                    asked_by(*who).add("action", "create").add("name", made.name));
  co_return made;
}

Task<Result<std::vector<Snapshot>>> Conversations::snapshots(Who who, std::string id) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  co_return co_await store_.list_snapshots(turn.key());
}

Task<Result<ConversationView>> Conversations::restore(Who who, std::string id,
                                                      std::string snapshot) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  CARREL_CO_CHECK(require_shell(*who));
  CARREL_CO_TRY(const Snapshot copy, co_await draft_copy(who, &turn, snapshot));
  const NoticeText notice_text = restored_to(snapshot);
  const Result<> replaced =
      co_await wipe(&turn.slot(), "it was put back to a snapshot", notice_text, &copy);
  if (turn.stored()->disk != copy.disk) provider_.discard_draft(copy.disk);
  CARREL_CO_CHECK(replaced);
  event_log_.record(turn.key(), "snapshot",
                    asked_by(*who).add("action", "restore").add("name", snapshot));
  co_return view_of(*turn.stored());
}

Task<Result<>> Conversations::remove_snapshot(Who who, std::string id, std::string snapshot) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  CARREL_CO_CHECK(require_shell(*who));
  CARREL_CO_TRY(const Snapshot found, co_await find_snapshot(turn.key(), snapshot));
  CARREL_CO_CHECK(co_await remove_disk(found.disk));
  event_log_.record(turn.key(), "snapshot",
                    asked_by(*who).add("action", "remove").add("name", snapshot));
  co_return co_await store_.delete_snapshot(turn.key(), snapshot);
}

// The two turns are taken one after the other, so that forks in both directions cannot wait for
// each other.
Task<Result<ConversationView>> Conversations::fork(Who who, std::string id, std::string copy,
                                                   std::optional<std::string> snapshot,
                                                   std::shared_ptr<const Booking> booking) {
  CARREL_CO_CHECK(co_await find(who, id));
  CARREL_CO_CHECK(require_shell(*who));
  // The copy starts where its source is.
  const Claim here{.may_make = true};
  if (!booking) {
    const Result<Turn> early = co_await take_turn(who, copy, here);
    if (is_elsewhere(early) || (early && early->stored() != nullptr))
      co_return exists_already(copy);
    if (!early) co_return std::unexpected(early.error());
  }
  const ConversationKey key{who->scope.tenant, copy};
  Conversation made;
  // Keeps the environment and the image from being removed until the row names them.
  ChosenEnvironment chosen;
  Result<std::shared_ptr<const Image>> image;
  {
    CARREL_CO_TRY(const Turn source, co_await take_turn(who, id));
    // Before its notices are copied, since this may add one.
    if (!snapshot) CARREL_CO_CHECK(co_await fetch_files(&source.slot()));
    const EnvironmentChoice its_own;
    CARREL_CO_TRY(chosen,
                  co_await environments_.resolve(who, its_own, source.stored()->environment));
    made = new_conversation(key, *chosen.environment);
    made.booking = std::move(booking);
    // The copy may carry on the same transcript, so it must hear what its source has not yet heard.
    made.notices = source.stored()->notices;
    // An approval was for one conversation.
    made.additions = source.stored()->additions;
    std::erase_if(made.additions, [](const Addition& each) { return each.is_approval(); });
    if (made.booking && !made.booking->narrowing.shut.empty())
      made.additions = without_hosts(made.additions);
    if (snapshot || !source.stored()->disk.empty()) {
      CARREL_CO_TRY(const Snapshot files, co_await draft_copy(who, &source, snapshot));
      image = images_.find(files.image_digest);
      made.disk = files.disk;
      made.image = files.image;
      made.image_digest = files.image_digest;
      const auto& terms = source.stored()->booking;
      const bool has_name =
          terms && terms->state == Booking::State::snapshot && !terms->template_name.empty();
      NoticeText notice_text =
          snapshot ? restored_to(*snapshot) : forked_from(has_name ? terms->template_name : id);
      if (snapshot) notice_text = co_await mind_mounts(&made, notice_text);
      made.notices = add_notices(made.notices, notice_text, 0, random_id());
    }
    for (Notice& notice : made.notices) {
      notice.id = concat(random_id(), "-", audience_name(notice.audience));
      notice.generation = 0;
    }
    event_log_.record(source.key(), "fork", asked_by(*who).add("copy", copy));
  }
  AtExit discard([&] {
    if (!made.disk.empty()) provider_.discard_draft(made.disk);
  });
  Result<Turn> taken = co_await take_turn(key, here);
  if (is_elsewhere(taken) || (taken && taken->stored() != nullptr)) co_return exists_already(copy);
  CARREL_CO_TRY(const Turn turn, std::move(taken));
  CARREL_CO_CHECK(co_await store_change(&turn.slot(), made));
  event_log_.record(key, "created",
                    asked_by(*who).add("environment", made.environment).add("source", id));
  discard.dismiss();
  if (!made.disk.empty()) CARREL_CO_CHECK(co_await provider_.keep_draft(made.disk));
  schedule(made, view_of(made).state);
  co_return view_of(made);
}

Task<Result<NamedImage>> Conversations::commit(Who who, std::string id, std::string name) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  CARREL_CO_TRY(name, Images::check_addition(*who, wire::CommitImage{}, name));
  if (const auto base = images_.find(turn.stored()->image_digest))
    CARREL_CO_CHECK(co_await images_.obtain(*base));
  CARREL_CO_TRY(const Stillness still, co_await hold_still(who, &turn));
  CARREL_CO_TRY(const auto parent, images_.find(turn.stored()->image_digest));
  const ContentJob job{.call = wire::CommitImage{*parent}, .input = still.files};
  // Unlike one that was pulled, this image could not be had again after a power cut.
  const auto before_naming = [&] { return release_and_sync(&still); };
  CARREL_CO_TRY(const NamedImage image, co_await images_.add(name, job, before_naming));
  event_log_.record(turn.key(), "commit",
                    asked_by(*who).add("image", name).add("digest", image.image->digest));
  co_return image;
}

Task<Result<>> Conversations::release_and_sync(const Stillness* still) {
  CARREL_CO_CHECK(co_await still->release());
  co_return co_await images_.sync();
}

}  // namespace carrel
