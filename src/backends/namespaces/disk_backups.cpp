// The part of Disks that serves backups and recovery.
#include <fcntl.h>

#include "backends/namespaces/disks.h"
#include "lib/async/log.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/environment/providers.h"
#include "model/plan/layout.h"

namespace carrel::local {

void Disks::label(const std::string& disk, std::string owner) {
  if (disk.empty() || is_remote_disk(disk)) return;
  janitor_.post([file = resolve_against(path(layout::kDisks, disk), layout::kOwner),
                 owner = std::move(owner) + "\n"] {
    // A plain write, since it is not worth a wait for the disk, and each start mends a torn one.
    if (read_file(file).value_or("") == owner) return;
    if (const Result<Fd> opened = open_path(file, O_WRONLY | O_CREAT | O_TRUNC, 0600))
      write_fully(opened->get(), owner);
  });
}

Task<Result<wire::WriteBackup>> Disks::begin_backup() {
  wire::WriteBackup call{.staging = path(layout::kScratch, random_id())};
  const auto job = [&] {
    for (const std::string_view kind : {layout::kLayers, layout::kBundles}) {
      for (const std::string& name : names_in(path(kind, "")))
        call.stored.push_back(concat(kind, "/", name));
    }
    return make_directories(call.staging, 0700);
  };
  CARREL_CO_CHECK(co_await quick_.run(job));
  ++backups_;
  co_return call;
}

Task<Result<>> Disks::write_backup(wire::WriteBackup call, std::shared_ptr<Fd> file,
                                   Cancellation* cancellation) {
  for (NamedText& disk : call.disks) disk.value = draft_path(disk.value);
  const ContentJob job{
      .call = std::move(call), .input = std::move(file), .cancellation = cancellation};
  CARREL_CO_CHECK(co_await run_content_job<wire::StoredBundle>(&loop_, job, folder_, ""));
  co_return Result<>();
}

Task<> Disks::remove_later(std::string disk) {
  const Result<> removed = co_await remove(std::move(disk));
  if (!removed) log_error(removed.error().message);
}

void Disks::end_backup(const wire::WriteBackup& call) {
  discard(call.staging);
  for (const NamedText& disk : call.disks) discard_draft(disk.value);
  if (--backups_ > 0) return;
  for (std::string& disk : std::exchange(removed_during_backups_, {}))
    loop_.spawn(remove_later(std::move(disk)));
}

}  // namespace carrel::local
