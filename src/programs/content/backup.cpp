// Writes and unpacks a backup: an archive of a state folder, with the file "backup" at its end.
#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/plan.h"
#include "overlays/layer_stack.h"
#include "programs/content/calls.h"
#include "programs/content/tree_archive.h"

namespace carrel::archives {
namespace {

// The content of the file "backup": the format's version, and who owns the sandboxes' files.
std::string backup_mark(const HostIds& ids) {
  return ids.whole_range ? concat("1 root ", ids.uid, "\n") : "1 user\n";
}

Result<> add_sandboxes(const TreeWriter& out, const wire::WriteBackup& call) {
  std::set<std::string> shared(call.stored.begin(), call.stored.end());
  for (const std::string_view kind : {layout::kLayers, layout::kBundles}) {
    for (const std::string& name : names_in(std::string(kind)))
      shared.insert(concat(kind, "/", name));
  }
  for (const NamedText& disk : call.disks) {
    CARREL_CHECK(out.add(disk.value, concat("sandboxes/", layout::kDisks, "/", disk.name)));
    for (const std::string& upper :
         overlays::uppers_of(open_path(disk.value, O_PATH).value_or(Fd()).get())) {
      CARREL_TRY(const auto layers, overlays::read_stack(AT_FDCWD, concat(disk.value, "/", upper)));
      for (const std::string& layer : layers) shared.insert(overlays::sealed_path(layer));
    }
  }
  for (const std::string& path : shared) CARREL_CHECK(out.add(path, "sandboxes/" + path));
  return {};
}

Result<> unpack_into(const HostIds& ids, const std::string& file, const std::string& folder) {
  CARREL_TRY(const Fd archive, open_path(file, O_RDONLY));
  CARREL_TRY(Fd top, open_path(folder, O_PATH | O_DIRECTORY));
  const Result<> unpacked = extract_tree(ids, archive.get(), std::move(top));
  const std::string mark = read_file(folder + "/backup", 64).value_or("");
  if (!unpacked || !mark.starts_with("1 "))
    return fail(Code::invalid_request,
                concat("cannot restore ", quote(file), ": ",
                       unpacked ? "it is no whole backup that this Carrel knows"
                                : unpacked.error().message),
                "nothing was changed; give a file that `carrel backup` wrote, and make room for "
                "its content");
  if (mark != backup_mark(ids))
    return fail(
        Code::invalid_request,
        concat("the backup was made by ", mark.contains("root") ? "root" : "an ordinary user",
               ", whose sandboxes' files have other owners than they would have here"),
        "nothing was changed; restore it as the same kind of user, and in a container only if it "
        "was made in one");
  return sync_file_system(folder);
}

}  // namespace

Result<wire::StoredBundle> perform(Work& work, const wire::WriteBackup& call) {
  for (const std::string_view kind :
       {layout::kDisks, layout::kSealed, layout::kLayers, layout::kBundles})
    CARREL_CHECK(make_directories(concat(call.staging, "/sandboxes/", kind), 0711));
  CARREL_TRY(const TreeWriter out, TreeWriter::open(wire::kContentInput));
  const std::string database(wire::kBackupDatabase);
  if (::chmod(concat(call.staging, "/", database).c_str(), 0600) != 0)
    return fail_errno("set the mode of", database);
  for (const std::string& name : {database, std::string("sandboxes")})
    CARREL_CHECK(out.add(concat(call.staging, "/", name), name));
  for (const std::string name : {"format", "install", "secret.key", "signing.pem"}) {
    // A key may be a link to where it is kept.
    CARREL_TRY(const std::string path, absolute_path("../" + name));
    if (exists(path)) CARREL_CHECK(out.add(path, name));
  }
  CARREL_CHECK(add_sandboxes(out, call));
  CARREL_CHECK(replace_file(call.staging + "/backup", backup_mark(work.ids()), 0600));
  CARREL_CHECK(out.add(call.staging + "/backup", "backup"));
  CARREL_CHECK(out.close());
  if (::fsync(wire::kContentInput) != 0) return fail_errno("write the backup");
  return wire::StoredBundle();
}

Result<wire::Answered> unpack_backup(const HostIds& ids, const std::string& file,
                                     const std::string& folder) {
  if (::mkdir(folder.c_str(), 0700) != 0) return fail_errno("make", folder);
  const Result<> unpacked = unpack_into(ids, file, folder);
  if (unpacked) return wire::Answered();
  std::ignore = remove_tree(folder);
  return std::unexpected(unpacked.error());
}

}  // namespace carrel::archives
