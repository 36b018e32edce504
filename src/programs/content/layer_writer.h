#pragma once

#include "programs/content/stack.h"
#include "programs/content/work.h"

namespace carrel::archives {

struct Unpacked {
  // Of the tar, once it is decompressed.
  std::string digest;
  uint64_t size = 0;
  // A tar that is cut between two entries shows it in nothing else.
  bool has_end_marker = false;
};

// Unpacks a tar into the stack's highest layer, which must be empty, in the form that overlayfs
// takes. Devices and extended attributes are left out: neither could work in a sandbox.
Result<Unpacked> unpack_layer(Work& work, const Stack& stack, int input, std::string step);

// Makes a folder in the highest layer that looks as the one beneath it does, if there is one. The
// highest layer's owner and mode are the ones that show.
Result<> mirror_folder(const Work& work, const Stack& stack, const std::string& path);

}  // namespace carrel::archives
