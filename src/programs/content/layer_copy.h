#pragma once

#include "lib/crypto/crypto.h"
#include "programs/content/shared_files.h"
#include "programs/content/work.h"

namespace carrel::archives {

// The arguments of copy_layer(), which copies a sandbox's writable layer into an empty folder and
// returns the total size of its files. The copy keeps owners, modes, times, holes, hard links and
// whiteouts, and follows no symbolic link.
struct LayerCopy {
  int from = -1;
  int to = -1;
  // The name of a top-level entry to leave out.
  std::string_view skip;
  // An empty folder on the destination's file system, used as scratch space for hard links.
  int spare = -1;
  // If set, everything that is copied, except times, is added to this hash.
  Sha256* hash = nullptr;
  SharedFiles* shared = nullptr;
};
Result<uint64_t> copy_layer(const LayerCopy& copy);

}  // namespace carrel::archives
