#include "overlays/masks.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <map>

#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::overlays {
namespace {

std::string masks_text(std::span<const std::string> masks) {
  std::string text;
  for (const std::string& each : masks) text += each + '\0';
  return text;
}

// No whiteout that is still wanted is ever absent, since a sandbox may be reading the layer.
Result<> mask_level(int host, int layer, std::span<const std::string> masks,
                    const struct stat& owner) {
  std::set<std::string> whiteouts;
  std::map<std::string, std::vector<std::string>> beneath;
  for (const std::string& path : masks) {
    const size_t slash = path.find('/');
    const std::string name = path.substr(0, slash);
    if (slash == std::string::npos) whiteouts.insert(name);
    if (slash == std::string::npos) continue;
    for (const std::string& folder : name == "*" ? folders_in(path_of(host)) : std::set{name})
      beneath[folder].push_back(path.substr(slash + 1));
  }
  std::erase_if(beneath, [&](const auto& each) {
    return whiteouts.contains(each.first) || !look(host, each.first).is_folder();
  });
  for (const std::string& name : names_in(path_of(layer))) {
    if (look(layer, name).is_folder() ? !beneath.contains(name) : !whiteouts.contains(name))
      CARREL_CHECK(remove_tree(path_of(layer, name)));
  }
  for (const std::string& name : whiteouts) {
    if (::mknodat(layer, name.c_str(), S_IFCHR, 0) != 0 && errno != EEXIST)
      return fail_errno("hide", name);
  }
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

}  // namespace

Result<> write_masks(const Overlay& overlay, const std::string& layer,
                     std::span<const std::string> masks) {
  CARREL_CHECK(make_directories(layer, 0755));
  CARREL_TRY(const Fd top, open_path(layer, O_RDONLY | O_DIRECTORY));
  struct stat owner{};
  if (::fstat(overlay.upper(), &owner) != 0) return fail_errno("examine", layer);
  CARREL_CHECK(mask_level(overlay.host(), top.get(), masks, owner));
  if (!overlay.mount().is_reviewed() || has_written_masks(overlay, masks)) return {};
  return write_own_file(overlay.folder(), std::string(kMasksMark), masks_text(masks));
}

bool has_written_masks(const Overlay& overlay, std::span<const std::string> masks) {
  return overlay.read_mark(kMasksMark) == masks_text(masks);
}

}  // namespace carrel::overlays
