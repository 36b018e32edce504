#include "overlays/masks.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <map>

#include <fnmatch.h>
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "overlays/git_files.h"

namespace carrel::overlays {
namespace {

// Files in an overlay's folder: the masks' paths with a NUL after each, and a hash of their texts.
constexpr std::string_view kMasksMark = "masks";
constexpr std::string_view kMaskTextsMark = "mask-texts";

std::string masks_text(const Masks& masks) {
  std::string text;
  for (const auto& each : masks) text += each.first + '\0';
  return text;
}

std::string hash_of_texts(const Masks& masks) {
  std::string texts;
  for (const auto& each : masks) texts += each.second + '\0';
  return stable_hash(texts);
}

Result<> write_mask(int layer, const std::string& name, const std::string& text,
                    const struct stat& owner) {
  if (text.empty()) {
    if (look(layer, name).is_file()) ::unlinkat(layer, name.c_str(), 0);
    return make_whiteout(layer, name) || errno == EEXIST ? Result<>() : fail_errno("hide", name);
  }
  if (look(layer, name).is_file() && read_entry(layer, name, SIZE_MAX).value_or("") == text)
    return {};
  CARREL_TRY(PendingFile file, PendingFile::create(layer, name, 0644));
  if (write_fully(file.fd(), text) != 0 || ::fchown(file.fd(), owner.st_uid, owner.st_gid) != 0)
    return fail_errno("hide the credentials in", name);
  return file.commit();
}

std::vector<std::string> names_matching(int folder, const std::string& pattern) {
  if (!pattern.contains('*')) return {pattern};
  std::vector<std::string> names = names_in(path_of(folder));
  std::erase_if(names, [&](const std::string& name) {
    return name != pattern && ::fnmatch(pattern.c_str(), name.c_str(), 0) != 0;
  });
  return names;
}

// No whiteout that is still wanted is ever absent, since a sandbox may be reading the layer.
Result<> mask_level(int host, int layer, const Masks& masks, const struct stat& owner) {
  Masks here;
  std::map<std::string, Masks> beneath;
  for (const auto& [path, text] : masks) {
    const size_t slash = path.find('/');
    const std::string name = path.substr(0, slash);
    for (const std::string& each : names_matching(host, name))
      (slash == std::string::npos ? here[each] : beneath[each][path.substr(slash + 1)]) = text;
  }
  std::erase_if(beneath, [&](const auto& each) {
    return here.contains(each.first) || !look(host, each.first).is_folder();
  });
  for (const std::string& name : names_in(path_of(layer))) {
    if (look(layer, name).is_folder() ? !beneath.contains(name) : !here.contains(name))
      CARREL_CHECK(remove_tree(path_of(layer, name)));
  }
  for (const auto& [name, text] : here) CARREL_CHECK(write_mask(layer, name, text, owner));
  for (const auto& [name, inner] : beneath) {
    const Fd theirs = open_beneath(host, name, O_PATH | O_DIRECTORY);
    struct stat status{};
    if (!theirs || ::fstat(theirs.get(), &status) != 0) continue;
    ::mkdirat(layer, name.c_str(), 0700);
    const Fd ours = open_folder(layer, name);
    // The overlay shows this folder's owner and mode in place of the source's.
    if (!ours || ::fchown(ours.get(), owner.st_uid, owner.st_gid) != 0 ||
        ::fchmod(ours.get(), status.st_mode & 07777U) != 0)
      return fail_errno("hide a file in", name);
    CARREL_CHECK(mask_level(theirs.get(), ours.get(), inner, owner));
  }
  return {};
}

// The depth is that of `layer`, which is Carrel's own.
void renew_outdated(const Overlay& overlay, const MergedFolder& written, int layer,
                    const std::string& folder) {
  for (const std::string& name : written.names().value_or(std::vector<std::string>())) {
    const Entry theirs = look(layer, name);
    const std::string path = child_path(folder, name);
    struct stat ours{};
    if (::fstatat(written.holder_of(name), name.c_str(), &ours, AT_SYMLINK_NOFOLLOW) != 0) continue;
    if (theirs.is_folder() && S_ISDIR(ours.st_mode))
      renew_outdated(overlay, written.enter(name), open_folder(layer, name).get(), path);
    // The copy that a fork gets has a new ctime, but the same mtime.
    if (!theirs.is_file() || theirs.changed_ns <= nanoseconds_of(ours.st_mtim)) continue;
    if (!overlay.has_sealed_layers()) {
      ::unlinkat(written.holder_of(name), name.c_str(), 0);
    } else if (const Result<std::string> content = read_entry(layer, name, kLargestBase)) {
      // A sealed copy cannot be removed, only covered.
      put_in_upper(overlay, path, *content);
    }
  }
}

}  // namespace

void renew_outdated_copies(const Overlay& overlay, const std::string& layer) {
  if (const Result<Fd> top = open_path(layer, O_RDONLY | O_DIRECTORY))
    renew_outdated(overlay, overlay.written(""), top->get(), "");
}

Result<> write_masks(const Overlay& overlay, const std::string& layer, const Masks& masks) {
  CARREL_CHECK(make_directories(layer, 0755));
  CARREL_TRY(const Fd top, open_path(layer, O_RDONLY | O_DIRECTORY));
  struct stat owner{};
  if (::fstat(overlay.upper(), &owner) != 0) return fail_errno("examine", layer);
  CARREL_CHECK(mask_level(overlay.host(), top.get(), masks, owner));
  if (overlay.mount().kind == OverlayMount::Kind::toolchain || has_written_masks(overlay, masks))
    return {};
  CARREL_CHECK(write_own_file(overlay.folder(), std::string(kMaskTextsMark), hash_of_texts(masks)));
  return write_own_file(overlay.folder(), std::string(kMasksMark), masks_text(masks));
}

bool has_written_masks(const Overlay& overlay, const Masks& masks) {
  return overlay.read_mark(kMasksMark) == masks_text(masks) &&
         (masks.empty() || overlay.read_mark(kMaskTextsMark) == hash_of_texts(masks));
}

std::set<std::string> masked_paths(const Overlay& overlay) {
  const std::string text = overlay.read_mark(kMasksMark);
  std::set<std::string> paths;
  for (const std::string_view path : split(text, '\0')) paths.emplace(path);
  return paths;
}

}  // namespace carrel::overlays
