#include "services/conversations/backups.h"

#include "lib/base/scope.h"
#include "lib/base/text.h"

namespace carrel {

Task<Result<std::vector<std::string>>> Backups::write(Who who, std::shared_ptr<Fd> file) {
  CARREL_CO_CHECK(require_admin(*who, "make a backup"));
  CARREL_CO_TRY(wire::WriteBackup call, co_await deps_.disks.begin_backup());
  const AtExit end_backup([&] { deps_.disks.end_backup(call); });
  deps_.event_log.flush();
  db::ConversationQueries queries(deps_.database);
  const std::string database = concat(call.staging, "/", wire::kBackupDatabase);
  CARREL_CO_TRY(const auto disks, co_await queries.copy_database(database));
  std::vector<std::string> remarks;
  for (const db::ConversationQueries::OwnedDisk& each : disks) {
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
  CARREL_CO_CHECK(co_await deps_.disks.write_backup(call, std::move(file)));
  co_return remarks;
}

}  // namespace carrel
