#pragma once

#include "programs/content/stack.h"
#include "programs/content/work.h"

namespace carrel::content {

// What unpack_layer() learned about the tar.
struct Unpacked {
  // The digest of the uncompressed tar.
  std::string digest;
  uint64_t size = 0;
  // Whether the tar ends with its zero blocks. Their absence is the only sign that a tar was cut
  // between two entries.
  bool has_end_marker = false;
};

// Unpacks a tar into the stack's highest layer, which must be empty, in the form that overlayfs
// takes. Devices and extended attributes are left out: neither could work in a sandbox.
Result<Unpacked> unpack_layer(Work& work, const Stack& stack, int input, std::string step);

// Makes a folder in the highest layer with the owner and mode of the same folder in a lower layer,
// if there is one. Overlayfs shows the highest layer's owner and mode.
Result<> mirror_folder(const Work& work, const Stack& stack, const std::string& path);

}  // namespace carrel::content
