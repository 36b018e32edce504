#pragma once

#include <string>
#include "lib/base/fields.h"

namespace carrel::wire {

// What a node asks of carrel-content, to move a folder to another with all its owners, modes and
// attributes. A bucket's URL is in the call, and its credentials in the job's variables.

// The input is the folder. The archive is made in the draft folder.
struct ArchiveTree {
  bool is_disk = false;
  CARREL_FIELDS(is_disk)
};
inline constexpr std::string_view kTreeArchive = "tree.tar.zst";

// Makes the draft folder that tree, if the archive has that digest. With no URL, it is the input.
struct RestoreTree {
  bool is_disk = false;
  std::string url;
  std::string digest;
  CARREL_FIELDS(is_disk, url, digest)
};

// The input is a file.
struct PutObject {
  std::string url;
  CARREL_FIELDS(url)
};

struct DeleteObject {
  std::string url;
  CARREL_FIELDS(url)
};

}  // namespace carrel::wire
