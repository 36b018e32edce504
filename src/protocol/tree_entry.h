#pragma once

#include <cstdint>
#include <string>

#include "lib/base/fields.h"

namespace carrel::wire {

inline constexpr size_t kDeepestTree = 256;

// One entry of a tree's stream, sent after its 32-bit length. A file's bytes follow its entry; a
// folder's entries follow until `end_of_folder`.
struct TreeEntry {
  enum class Type : uint8_t { file, folder, link, end_of_folder, last = end_of_folder };
  Type type = Type::end_of_folder;
  std::string name;
  uint32_t mode = 0;
  uint64_t modified_seconds = 0;
  uint32_t modified_nanoseconds = 0;
  uint64_t size = 0;
  std::string link_target;
  CARREL_FIELDS(type, name, mode, modified_seconds, modified_nanoseconds, size, link_target)
};

}  // namespace carrel::wire
