// Writes and unpacks a backup: an archive of a state folder, and then its digest.
#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "lib/base/files.h"
#include "lib/base/home.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "overlays/entry.h"
#include "overlays/layer_stack.h"
#include "programs/content/calls.h"
#include "programs/content/tree_archive.h"

namespace carrel::content {
namespace {

// The content of wire::kRestoredMark: the format's version, and who owns the sandboxes' files.
std::string backup_mark(const HostIds& ids) {
  return ids.whole_range ? concat("1 root ", ids.uid, "\n") : "1 user\n";
}

// The header of a frame that zstd's tools skip, with the 71 bytes of a digest in it.
constexpr std::string_view kTrailerHeader{"\x50\x2a\x4d\x18\x47\0\0\0", 8};
constexpr uint64_t kTrailerSize = kTrailerHeader.size() + 71;

// Reads the first `size` bytes of the file, and returns the trailer that belongs after them.
Result<std::string> trailer_after(const Fd& file, uint64_t size) {
  CARREL_TRY(const wire::StoredBundle read, digest_of_file(file.get(), size));
  return concat(kTrailerHeader, read.digest);
}

Result<> append_trailer() {
  CARREL_TRY(const Fd written, open_path(path_of(wire::kContentInput), O_RDONLY));
  CARREL_TRY(const std::string trailer, trailer_after(written, UINT64_MAX));
  if (const int error = write_fully(wire::kContentInput, trailer))
    return fail_errno("write the backup", {}, error);
  return ::fsync(wire::kContentInput) == 0 ? Result<>() : fail_errno("write the backup");
}

Result<> check_trailer(const Fd& archive, const std::string& file) {
  const uint64_t size = overlays::look(archive.get(), "").size;
  CARREL_TRY(const std::string wanted, trailer_after(archive, size - std::min(size, kTrailerSize)));
  if (read_to_end(archive.get(), kTrailerSize) == wanted) return {};
  return fail(Code::invalid_request,
              concat(quote(file), " is damaged or cut short, or is no backup"),
              "nothing was changed; give the file exactly as `carrel backup` wrote it");
}

Result<> add_sandboxes(const TreeWriter& out, const wire::WriteBackup& call) {
  std::set<std::string> shared(call.stored.begin(), call.stored.end());
  for (const std::string_view kind : {layout::kLayers, layout::kBundles}) {
    for (const std::string& name : names_in(std::string(kind)))
      shared.insert(concat(kind, "/", name));
  }
  for (const NamedText& disk : call.disks) {
    CARREL_CHECK(out.add(disk.value, concat("sandboxes/", layout::kDisks, "/", disk.name)));
    const std::string owner = concat(layout::kDisks, "/", disk.name, "/", layout::kOwner);
    if (exists(owner)) shared.insert(owner);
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
  CARREL_CHECK(check_trailer(archive, file));
  CARREL_TRY(Fd top, open_path(folder, O_PATH | O_DIRECTORY));
  if (const Result<> unpacked = extract_tree(ids, archive.get(), std::move(top)); !unpacked)
    return fail(Code::io_error,
                concat("in ", quote(parent_of(folder)), ", ", unpacked.error().message),
                "nothing was changed; the backup's content needs room beside the present state");
  const std::string mark = read_file(resolve_against(folder, wire::kRestoredMark), 64).value_or("");
  if (!mark.starts_with("1 "))
    return fail(Code::version_mismatch, "the backup was made by a later Carrel",
                "nothing was changed; restore it with that one");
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
  for (const SavedFile& file : kSavedFiles) {
    const std::string name(file.name);
    // A key may be a link to where it is kept.
    CARREL_TRY(const std::string path, absolute_path("../" + name));
    if (exists(path)) CARREL_CHECK(out.add(path, name));
  }
  CARREL_CHECK(add_sandboxes(out, call));
  const std::string mark = resolve_against(call.staging, wire::kRestoredMark);
  CARREL_CHECK(replace_file(mark, backup_mark(work.ids()), 0600));
  CARREL_CHECK(out.add(mark, name_of(mark)));
  CARREL_CHECK(out.close());
  CARREL_CHECK(append_trailer());
  return wire::StoredBundle();
}

Result<wire::Answered> unpack_backup(const HostIds& ids, const std::string& file,
                                     const std::string& folder) {
  // An earlier restore may have been killed.
  CARREL_CHECK(remove_tree(folder));
  if (::mkdir(folder.c_str(), 0700) != 0) return fail_errno("make", folder);
  const Result<> unpacked = unpack_into(ids, file, folder);
  if (unpacked) return wire::Answered();
  std::ignore = remove_tree(folder);
  return std::unexpected(unpacked.error());
}

}  // namespace carrel::content
