#include "programs/carrel/backup.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <ranges>

#include "lib/base/files.h"
#include "lib/base/home.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/text/typed_word.h"
#include "programs/carrel/connection.h"
#include "programs/carrel/content_program.h"
#include "programs/carrel/daemon_control.h"
#include "programs/carrel/terminal.h"
#include "protocol/content_calls.h"

namespace carrel::cli {
namespace {

// The database goes out first and comes in last, so that a daemon refuses every mixed state.
std::vector<std::string_view> restored_names() {
  std::vector<std::string_view> names{"carrel.db", "carrel.db-wal", "carrel.db-shm", "sandboxes",
                                      wire::kRestoredMark};
  for (const SavedFile& file : kSavedFiles) names.push_back(file.name);
  return names;
}

Result<int> write_backup(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode))
    return fail(Code::invalid_request, concat(quote(path), " is not a plain file"),
                "name the file to write, such as carrel.tar.zst");
  CARREL_TRY(const Fd folder, open_path(parent_of(path), O_RDONLY | O_DIRECTORY));
  CARREL_TRY(const Home home, Home::locate());
  CARREL_TRY(Fd socket, connect_or_start(home));
  const Interruptible scope(socket.get());
  CARREL_TRY(PendingFile file, PendingFile::create(folder.get(), name_of(path), 0600));
  CARREL_TRY(Call call, Call::open(std::move(socket), {wire::BackupCall{}}, Fd(::dup(file.fd()))));
  if (const Result<int> written = relay(call, {}); !written)
    return fail(written.error().code,
                concat("no backup was written to ", quote(path), ": ", written.error().message),
                written.error().code == Code::sandbox_lost ? "try again" : written.error().hint);
  CARREL_CHECK(file.commit());
  return ::fsync(folder.get()) == 0 ? Result<int>(0) : fail_errno("write", path);
}

Result<> move_entry(const std::string& from, std::string_view name, const std::string& to) {
  const std::string path = resolve_against(from, name);
  if (::rename(path.c_str(), resolve_against(to, name).c_str()) == 0 || errno == ENOENT) return {};
  return fail_errno("move", path);
}

Result<int> restore_backup(const std::string& file, bool force) {
  CARREL_TRY(const Home home, Home::locate());
  if (exists(home.cluster_file()))
    return fail(Code::invalid_request, concat(quote(home.path()), " belongs to a cluster's node"),
                "restore into another CARREL_HOME");
  if (!force && can_ask_user()) CARREL_CHECK(ask_about_work());
  CARREL_CHECK(home.prepare());
  CARREL_TRY(const Fd one_at_a_time, lock_file(home.path() + "/restore.lock", 1));
  const std::string unpacked = home.path() + "/restoring";
  CARREL_CHECK(
      ask_content_program<wire::Answered>({std::string(wire::kUnpackBackup), file, unpacked}));
  CARREL_TRY(const Fd lock, stop_and_hold_off_daemon(home));
  const std::string earlier = concat(home.path(), "/", wire::kBeforeRestore, random_id());
  CARREL_CHECK(make_directories(earlier, 0700));
  // After two restores with no daemon between them, the first one's links stay.
  if (const std::string replaced = resolve_against(home.path(), wire::kReplacedDatabase);
      !exists(replaced)) {
    for (const char* suffix : {"", "-wal"})
      std::ignore = ::link((home.database() + suffix).c_str(), (replaced + suffix).c_str());
  }
  const std::vector<std::string_view> names = restored_names();
  for (const std::string_view name : names) CARREL_CHECK(move_entry(home.path(), name, earlier));
  for (const std::string_view name : names | std::views::reverse)
    CARREL_CHECK(move_entry(unpacked, name, home.path()));
  CARREL_CHECK(remove_tree(unpacked));
  CARREL_CHECK(sync_file_system(home.path()));
  const bool was_new = ::rmdir(earlier.c_str()) == 0;
  CARREL_CHECK(print(was_new ? "Restored.\n"
                             : concat("Restored. The state that was here is in ", quote(earlier),
                                      ". To delete it: chmod -R u+rwX ", typed_word(earlier),
                                      " && rm -rf ", typed_word(earlier), "\n")));
  return 0;
}

Result<std::string> from_working_folder(const std::string& path) {
  CARREL_TRY(const std::string here, absolute_path("."));
  return resolve_against(here, path);
}

}  // namespace

Result<Job> prepare_backup(const Options& options) {
  CARREL_CHECK(require_local("backup"));
  CARREL_TRY(const std::string path, from_working_folder(options.operands.front()));
  return [path] { return write_backup(path); };
}

Result<Job> prepare_restore(const Options& options) {
  CARREL_CHECK(require_local("restore"));
  CARREL_TRY(const std::string path, from_working_folder(options.operands.front()));
  return [path, force = options.force] { return restore_backup(path, force); };
}

}  // namespace carrel::cli
