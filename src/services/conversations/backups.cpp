#include "services/conversations/backups.h"

#include "lib/base/scope.h"
#include "lib/base/text.h"

namespace carrel {

Task<Result<std::vector<std::string>>> Backups::write(Who who, std::shared_ptr<Fd> file,
                                                      Cancellation* cancellation) {
  CARREL_CO_CHECK(require_admin(*who, "make a backup"));
  CARREL_CO_TRY(wire::WriteBackup call, co_await deps_.disks.begin_backup());
  const AtExit end_backup([&] { deps_.disks.end_backup(call); });
  deps_.event_log.flush();
  db::ConversationQueries queries(deps_.database);
  const std::string database = concat(call.staging, "/", wire::kBackupDatabase);
  CARREL_CO_TRY(const auto disks, co_await queries.copy_database(database));
  std::vector<std::string> remarks;
  for (const db::ConversationQueries::OwnedDisk& each : disks) {
    CARREL_CO_CHECK(cancellation->check());
    const std::string whose = concat("the files of the conversation ", quote(each.owner.id));
    if (is_remote_disk(each.disk)) {
      remarks.push_back(whose + " are on another machine, and not in the backup");
      continue;
    }
    Result<std::string> draft = co_await snapshots_.draft_disk(who, each.owner, each.disk);
    if (draft) {
      call.disks.push_back({each.disk, std::move(*draft)});
    } else if (draft.error().code == Code::not_found) {
      remarks.push_back(concat("the backup lacks what is missing here: ", draft.error().message));
    } else {
      co_return fail(draft.error().code,
                     concat("cannot back up ", whose, ": ", draft.error().message),
                     draft.error().hint);
    }
  }
  CARREL_CO_CHECK(co_await deps_.disks.write_backup(call, std::move(file), cancellation));
  co_return remarks;
}

Task<Result<>> Backups::tell_of_restore() {
  db::ConversationQueries queries(deps_.database);
  CARREL_CO_TRY(const std::vector<Conversation> rows, co_await queries.all_conversations());
  for (const Conversation& row : rows) {
    CARREL_CO_TRY(const ConversationLock lock, co_await registry_.lock(row.key()));
    if (lock.row() == nullptr || row.disk.empty() || is_remote_disk(row.disk)) continue;
    Conversation next = *lock.row();
    if (next.booking && next.booking->state == Booking::State::snapshot) continue;
    const NoticeText plain = restored_from_backup();
    const NoticeText notice_text = co_await resolver_.mention_mounts(&next, plain);
    note_loss(next, notice_text);
    CARREL_CO_CHECK(co_await registry_.save(&lock, std::move(next)));
  }
  co_return Result<>();
}

}  // namespace carrel
