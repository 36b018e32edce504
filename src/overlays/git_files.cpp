#include "overlays/git_files.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "overlays/masked_index.h"

namespace carrel::overlays {
namespace {

Result<bool> add_to_upper(const Overlay& overlay, const std::string& path,
                          const std::string& text) {
  return !overlay.look_written(path).exists() && put_in_upper(overlay, path, text + "\n");
}

GitFileReader host_reader(const Overlay& overlay, const std::string& git_folder) {
  return [&](const std::string& path) {
    Result<std::string> text =
        read_entry(overlay.host(), child_path(git_folder, path), kLargestBase);
    return text ? std::optional(std::move(*text)) : std::nullopt;
  };
}

}  // namespace

bool put_in_upper(const Overlay& overlay, const std::string& path, std::string_view content,
                  const timespec* modified, uint32_t mode) {
  struct stat owner{};
  const auto own = [&](int made) { return ::fchown(made, owner.st_uid, owner.st_gid) == 0; };
  if (::fstat(overlay.upper(), &owner) != 0) return false;
  Fd folder = open_folder(overlay.upper(), "");
  const std::string parent = folder_of(path);
  std::string reached;
  for (const std::string_view part : split(parent, '/')) {
    reached = child_path(reached, part);
    if (const Entry ours = overlay.look_written(reached); ours.exists() && !ours.is_folder())
      return false;
    const bool is_new = ::mkdirat(folder.get(), std::string(part).c_str(), 0755) == 0;
    folder = open_folder(folder.get(), std::string(part));
    if (!folder || (is_new && !own(folder.get()))) return false;
  }
  Result<PendingFile> file = PendingFile::create(folder.get(), name_of(path), 0644);
  return file && write_fully(file->fd(), content) == 0 && own(file->fd()) &&
         ::fchmod(file->fd(), mode & 0777U) == 0 &&
         (modified == nullptr ||
          ::futimens(file->fd(), std::array{*modified, *modified}.data()) == 0) &&
         file->commit();
}

bool is_object_id(std::string_view text) {
  return text.size() == 40 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_ref_name(std::string_view name) {
  return name.starts_with("refs/") && !name.contains("..") && !name.contains("/.") &&
         !name.contains("//") && !name.ends_with('/') && !name.ends_with(".lock") &&
         !has_control_character(name) && name.find_first_of(" ~^:?*[\\") == std::string_view::npos;
}

std::map<std::string, std::string> parse_packed_refs(std::string_view text) {
  std::map<std::string, std::string> refs;
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view id = line.substr(0, line.find(' '));
    if (is_object_id(id) && line.size() > id.size()) refs.emplace(line.substr(id.size() + 1), id);
  }
  return refs;
}

std::string read_ref(const GitFileReader& read, const std::string& name) {
  if (!is_ref_name(name)) return "";
  if (const std::optional<std::string> loose = read(name)) return std::string(trim(*loose));
  return parse_packed_refs(read("packed-refs").value_or(""))[name];
}

std::string read_head(const GitFileReader& read, const std::string& file) {
  std::string head(trim(read(file).value_or("")));
  if (head.starts_with(kSymbolicRef)) head = read_ref(read, head.substr(kSymbolicRef.size()));
  return is_object_id(head) ? head : "";
}

Result<> note_clean(const Overlay& overlay, const timespec& shown) {
  const std::string index = child_path(overlay.mount().own_folder, "index");
  const Entry theirs = look(overlay.host(), index);
  // The coarse clock of a file's ctime can lag behind that of the mark.
  constexpr uint64_t kLagNs = 20'000'000;
  if (theirs.is_file() && !look(overlay.upper(), index).exists() &&
      theirs.changed_ns + kLagNs >= overlay.time_of(kCleanMark)) {
    CARREL_TRY(const Fd from, open_file(overlay.host(), index));
    CARREL_TRY(PendingFile copy,
               PendingFile::create(overlay.folder(), std::string(kSeenIndex), 0600));
    CARREL_CHECK(copy_content(from, Fd(::dup(copy.fd())), index));
    CARREL_CHECK(copy.commit());
  }
  return overlay.set_time(kCleanMark, shown);
}

Result<bool> pin_head(const Overlay& overlay, const std::string& git_folder) {
  const std::string own = child_path(git_folder, overlay.mount().own_folder);
  const std::string head_file = child_path(own, "HEAD");
  if (!overlay.look_written(child_path(own, "index")).is_file() || sees_masked_index(overlay))
    return false;
  const std::string head(trim(overlay.read_merged(head_file).value_or("")));
  if (head.empty()) return false;
  // On a full disk, the next refresh tries again.
  if (!look(overlay.folder(), std::string(kPinnedMark)).exists())
    std::ignore = write_own_file(overlay.folder(), std::string(kPinnedMark),
                                 read_head(host_reader(overlay, git_folder),
                                           child_path(overlay.mount().own_folder, "HEAD")));
  CARREL_TRY(const bool added_head, add_to_upper(overlay, head_file, head));
  if (!head.starts_with(kSymbolicRef)) return added_head;
  const std::string branch = head.substr(kSymbolicRef.size());
  const std::string id = read_ref(
      [&](const std::string& path) { return overlay.read_merged(child_path(git_folder, path)); },
      branch);
  if (!is_object_id(id)) return added_head;
  CARREL_TRY(const bool added_branch, add_to_upper(overlay, child_path(git_folder, branch), id));
  return added_head || added_branch;
}

bool follow_packed_refs(const Overlay& overlay, const std::string& git_folder) {
  const std::string mark(kPackedRefsMark);
  const std::string path = child_path(git_folder, "packed-refs");
  if (!overlay.look_written(path).is_file() || overlay.look_written(path + ".lock").is_file())
    return false;
  const std::string heading = content_name(look(overlay.host(), path)) + "\n";
  const std::string earlier = overlay.read_mark(mark);
  if (earlier.starts_with(heading)) return false;
  const std::string later = host_reader(overlay, git_folder)("packed-refs").value_or("");
  auto base = parse_packed_refs(earlier.empty() ? later : earlier);
  auto theirs = parse_packed_refs(later);
  auto ours = parse_packed_refs(overlay.read_merged(path).value_or(""));
  for (const auto& [name, id] : base) theirs.try_emplace(name);
  bool has_changed = false;
  for (const auto& [name, id] : theirs) {
    if (id == base[name] || ours[name] != base[name] ||
        overlay.look_written(child_path(git_folder, name)).is_whiteout())
      continue;
    ours[name] = id;
    has_changed = true;
  }
  std::string text = "# pack-refs with: sorted \n";
  for (const auto& [name, id] : ours) text += id.empty() ? "" : concat(id, " ", name, "\n");
  if (has_changed && !put_in_upper(overlay, path, text)) return false;
  std::ignore = write_own_file(overlay.folder(), mark, heading + later);
  return has_changed;
}

}  // namespace carrel::overlays
