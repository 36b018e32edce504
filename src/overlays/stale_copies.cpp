#include "overlays/stale_copies.h"

#include <fcntl.h>
#include "lib/base/files.h"
#include "overlays/branch_records.h"
#include "overlays/masks.h"

namespace carrel::overlays {

std::vector<std::string> stale_copies(const Overlay& overlay) {
  std::vector<std::string> paths;
  if (overlay.mount().kind != OverlayMount::Kind::review) return paths;
  // This runs before each command, and most paths share their folder with the one before.
  std::optional<std::string> opened;
  Fd folder;
  for (const auto& [path, base] : overlay.bases()) {
    if (!base.entry.is_file()) continue;
    if (opened != folder_of(path))
      folder = open_beneath(overlay.host(), opened.emplace(folder_of(path)), O_PATH | O_DIRECTORY);
    const Entry theirs = look(folder.get(), name_of(path));
    if (theirs == base.entry) continue;
    const Entry ours = overlay.look_written(path);
    // A sealed copy cannot be dropped, only covered by a newer one.
    const bool is_renewable =
        theirs.is_file() ? ours.changed_ns <= theirs.changed_ns &&
                               (!overlay.has_sealed_layers() || theirs.size <= kLargestBase)
                         : !theirs.exists() && !overlay.has_sealed_layers();
    if (!is_renewable || ours.mode != base.entry.mode || ours.size != base.entry.size) continue;
    const auto kept = overlay.find_base(path);
    if (kept && has_same_bytes(overlay.written_layer(path), path, kept->first, kept->second))
      paths.push_back(path);
  }
  for (const std::string& path : paths.empty() ? std::set<std::string>() : masked_paths(overlay))
    std::erase(paths, path);
  // Against a branch that the host has merged, such a file is a change.
  for (const BranchRecord& record :
       paths.empty() ? std::vector<BranchRecord>() : read_branch_records(overlay))
    std::erase_if(paths, [&](const std::string& path) { return record.files.contains(path); });
  return paths;
}

}  // namespace carrel::overlays
