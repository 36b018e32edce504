#include "overlays/overlay.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/file.h>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "overlays/base_recorder.h"

namespace carrel::overlays {
namespace {

// The stored form is each member on a line of its own that ends in a NUL, after a ">".
std::string format_mount(const OverlayMount& mount) {
  std::string text;
  for (const std::string& member :
       {concat(std::to_underlying(mount.kind)), mount.source, mount.target, mount.work_tree,
        mount.own_folder, concat(mount.inode)})
    text += ">" + member + '\0';
  return text;
}

Result<OverlayMount> parse_mount(std::string_view text) {
  std::vector<std::string> members;
  for (const std::string_view line : split(text, '\0')) members.emplace_back(line.substr(1));
  const uint64_t kind =
      members.size() == 6 ? parse_unsigned(members[0]).value_or(UINT8_MAX) : UINT8_MAX;
  if (kind > std::to_underlying(OverlayMount::Kind::last))
    return fail(Code::io_error, "the record of a mount's changes is damaged",
                "`carrel discard` drops all changes");
  return OverlayMount{
      static_cast<OverlayMount::Kind>(kind), members[1], members[2], members[3], members[4],
      parse_unsigned(members[5]).value_or(0)};
}

void add_stamps(const Fd& folder, size_t depth, std::string& stamps) {
  constexpr size_t kDeepest = 64;
  for (const std::string& name :
       list_directory(folder.get()).value_or(std::vector<std::string>())) {
    const Entry entry = look(folder.get(), name);
    if (!entry.is_folder()) {
      stamps += concat(name, " ", content_name(entry), "\n");
    } else if (depth < kDeepest) {
      add_stamps(open_folder(folder.get(), name), depth + 1, stamps);
    }
  }
}

}  // namespace

std::string content_name(const Entry& entry) {
  return concat(entry.inode, "-", entry.changed_ns, "-", entry.size);
}

Result<> Overlay::create(const std::string& folder, const OverlayMount& mount, uid_t uid,
                         gid_t gid) {
  if (exists(folder + "/mount")) return {};
  struct stat source{};
  if (::stat(mount.source.c_str(), &source) != 0) return fail_errno("open", mount.source);
  const std::string upper = resolve_against(folder, kUpper);
  CARREL_CHECK(make_directories(upper, 0755));
  CARREL_CHECK(make_directories(folder + "/contents", 0700));
  // The top of an overlay shows the owner and mode of its upper layer.
  if (::chown(upper.c_str(), uid, gid) != 0 || ::chmod(upper.c_str(), source.st_mode & 0777U) != 0)
    return fail_errno("make", upper);
  CARREL_TRY(const Fd place, open_path(folder, O_PATH | O_DIRECTORY));
  return write_own_file(place.get(), "mount", format_mount(mount));
}

Result<OverlayMount> Overlay::mount_in(const std::string& folder) {
  Overlay overlay;
  CARREL_TRY(overlay.folder_, open_path(folder, O_RDONLY | O_DIRECTORY));
  return parse_mount(overlay.read_mark("mount"));
}

bool Overlay::is_of_toolchain(const std::string& folder) {
  return mount_in(folder).value_or(OverlayMount()).kind == OverlayMount::Kind::toolchain;
}

Result<Overlay> Overlay::open(const std::string& folder) {
  Overlay overlay;
  CARREL_TRY(overlay.folder_, open_path(folder, O_RDONLY | O_DIRECTORY));
  if (::flock(overlay.folder(), LOCK_EX) != 0) return fail_errno("lock", folder);
  CARREL_TRY(overlay.mount_, parse_mount(overlay.read_mark("mount")));
  CARREL_CHECK(overlay.reopen_layers());
  const OverlayMount& mount = overlay.mount_;
  overlay.host_ =
      open_resolved(AT_FDCWD, mount.source, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
  if (!overlay.host_ || (!mount.is_on_disk() && look(overlay.host(), "").inode != mount.inode))
    return fail(Code::conflict,
                concat(quote(mount.source), ", the source of ", quote(mount.target),
                       ", has moved or is gone"),
                "nothing was changed; put it back, or drop all changes with `carrel discard`");
  const bool has_bases = look(overlay.folder(), "bases").exists();
  const std::optional<Bases> bases = has_bases ? parse_bases(overlay.read_mark("bases")) : Bases();
  // Without the bases, each of the host's files may be newer than what the sandbox saw.
  if (bases) overlay.refreshed_ns_ = overlay.time_of("refreshed");
  overlay.stored_bases_ = overlay.bases_ = bases.value_or(Bases());
  return overlay;
}

Result<> Overlay::reopen_layers() {
  CARREL_TRY(layers_, open_layers(folder(), std::string(kUpper)));
  return {};
}

MergedFolder Overlay::written(const std::string& path) const {
  return MergedFolder(layers_).enter(path);
}

int Overlay::written_layer(const std::string& path) const {
  if (!has_sealed_layers()) return upper();
  const MergedFolder folder = written(folder_of(path));
  const std::string name = name_of(path);
  return folder.look(name).exists() ? layers_[folder.layer_of(name)].get() : -1;
}

bool Overlay::is_untouched(const std::string& folder) {
  if (exists(concat(folder, "/", kUpper, kStackSuffix))) return false;
  const auto names = list_directory(resolve_against(folder, kUpper));
  return names ? names->empty() : names.error().code == Code::not_found;
}

Base Overlay::base_of(const std::string& path) const {
  const auto found = bases_.find(path);
  return found != bases_.end() ? found->second : Base();
}

Result<> Overlay::record_bases() {
  CARREL_TRY(bases_, find_bases(*this, refreshed_ns_));
  if (bases_ == stored_bases_) return {};
  stored_bases_ = bases_;
  return write_own_file(folder(), "bases", format_bases(bases_));
}

void Overlay::forget_bases(const std::string& path, bool beneath_too) {
  bases_.erase(path);
  // '0' is the character after '/'.
  if (beneath_too) bases_.erase(bases_.lower_bound(path + "/"), bases_.lower_bound(path + "0"));
}

void Overlay::restamp(const std::string& path, const Entry& before) {
  const auto found = bases_.find(path);
  if (found == bases_.end() || found->second.entry != before) return;
  found->second.entry = look(host(), path);
  ::renameat(folder(), ("contents/" + content_name(before)).c_str(), folder(),
             ("contents/" + content_name(found->second.entry)).c_str());
}

void Overlay::unlist(const std::string& path) {
  if (const auto found = bases_.find(path); found != bases_.end()) found->second.is_listed = false;
}

Result<> Overlay::mark_refreshed(const timespec& when) {
  CARREL_CHECK(set_time("refreshed", when));
  refreshed_ns_ = nanoseconds_of(when);
  return {};
}

std::optional<std::pair<int, std::string>> Overlay::find_base(const std::string& path) const {
  const Base base = base_of(path);
  if (!base.is_known || !base.entry.has_content()) return std::nullopt;
  if (look(host(), path) == base.entry) return std::pair(host(), path);
  const std::string kept = "contents/" + content_name(base.entry);
  if (look(folder(), kept).size != base.entry.size || !look(folder(), kept).exists())
    return std::nullopt;
  return std::pair(folder(), kept);
}

int Overlay::layer_of(const std::string& path) const {
  bool shows_host = true;
  std::string reached;
  MergedFolder folder(layers_);
  for (const std::string_view part : split(path, '/')) {
    const std::string name(part);
    reached = child_path(reached, name);
    const Entry entry = folder.look(name);
    if (!entry.exists()) break;
    if (reached == path) return entry.is_whiteout() ? -1 : layers_[folder.layer_of(name)].get();
    if (!entry.is_folder()) return -1;
    folder = folder.enter(name);
    shows_host = shows_host && !folder.is_opaque();
  }
  return shows_host && look(host(), path).exists() ? host() : -1;
}

std::optional<std::string> Overlay::read_merged(const std::string& path) const {
  const Result<Fd> file = open_file(layer_of(path), path);
  Result<std::string> text =
      file ? read_to_end(file->get(), kLargestBase) : std::unexpected(file.error());
  return text ? std::optional(std::move(*text)) : std::nullopt;
}

std::string Overlay::fingerprint() const {
  std::string stamps;
  add_stamps(open_folder(upper(), ""), 0, stamps);
  for (const std::string_view name : kSequenceFolders) {
    const std::string path = child_path(mount_.own_folder, name);
    if (look(upper(), path).is_folder() && !look(host(), path).exists()) stamps += name;
  }
  return stamps.empty() ? "" : stable_hash(stamps);
}

Result<> Overlay::set_time(std::string_view name, const timespec& when) const {
  CARREL_TRY(const Fd file, open_at(folder(), std::string(name), O_WRONLY | O_CREAT, 0600));
  return ::futimens(file.get(), std::array{when, when}.data()) == 0 ? Result<>()
                                                                    : fail_errno("note a time");
}

uint64_t Overlay::time_of(std::string_view name) const {
  struct stat status{};
  ::fstatat(folder(), std::string(name).c_str(), &status, 0);
  return nanoseconds_of(status.st_mtim);
}

std::string Overlay::read_mark(std::string_view name) const {
  return read_entry(folder(), std::string(name), SIZE_MAX).value_or("");
}

}  // namespace carrel::overlays
