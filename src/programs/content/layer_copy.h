#pragma once

#include <functional>

#include "lib/crypto/crypto.h"
#include "overlays/layer_delta.h"
#include "programs/content/shared_files.h"
#include "programs/content/work.h"

namespace carrel::content {

struct LayerCopy {
  // If set, it says which paths to leave out.
  std::function<bool(const std::string&)> skips;
  // If set, the copy holds only this.
  const overlays::LayerDelta* delta = nullptr;
  // If set, the copy holds only the files and folders with these inodes, and hides nothing.
  const std::set<ino_t>* inodes = nullptr;
  // If set, everything that is copied, except times, is added to this hash.
  Sha256* hash = nullptr;
  SharedFiles* shared = nullptr;
};

// Copies a stack of a sandbox's layers into one, the empty folder `name` of the draft, and returns
// the total size of its files. The copy keeps owners, modes, times, holes, hard links and
// whiteouts, and follows no symbolic link. Folders may be nested to any depth.
Result<uint64_t> copy_to_draft(const Work& work, overlays::MergedFolder from, std::string_view name,
                               const LayerCopy& copy);

// Gives the folder `to` the owner, mode, times and attributes of the folder `from`.
Result<> copy_folder_status(int from, const Fd& to);

}  // namespace carrel::content
