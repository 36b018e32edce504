#pragma once

#include "lib/crypto/crypto.h"
#include "programs/content/work.h"

namespace carrel::archives {

// Copies a sandbox's writable layer into an empty folder, with owners, modes, times, holes, hard
// links and whiteouts, and without following a link. Returns the size of its files.
struct LayerCopy {
  int from = -1;
  int to = -1;
  // A name at the top to leave out.
  std::string_view skip;
  // An empty folder on the destination's file system.
  int spare = -1;
  // If set, it is given all that is copied except times.
  Sha256* hash = nullptr;
};
Result<uint64_t> copy_layer(const LayerCopy& copy);

}  // namespace carrel::archives
