#pragma once

#include <string>
#include <vector>

#include "lib/base/fields.h"
#include "model/environment/environment.h"

namespace carrel::wire {

// The calls that a node makes to carrel-content to move a folder to another node, with all its
// owners, modes and attributes. A bucket's URL is in the call, and the bucket's credentials are in
// the job's variables.

// Archives the input, which is a folder, as kTreeArchive in the draft folder.
struct ArchiveTree {
  bool is_disk = false;
  CARREL_FIELDS(is_disk)
};
inline constexpr std::string_view kTreeArchive = "tree.tar.zst";

// Unpacks an archive into the draft folder, if the archive has `digest`. The archive is downloaded
// from `url`, or is the input if `url` is empty.
struct RestoreTree {
  bool is_disk = false;
  std::string url;
  std::string digest;
  CARREL_FIELDS(is_disk, url, digest)
};

// Writes a backup of the state folder to the input, which is a file.
struct WriteBackup {
  // A folder of the daemon's, in which kBackupDatabase is the copy of the database.
  std::string staging;
  // By the name of each disk, the folder of its copy.
  std::vector<NamedText> disks;
  // The images' layers and the bundles that there were before the database was copied.
  std::vector<std::string> stored;
  CARREL_FIELDS(staging, disks, stored)
};
inline constexpr std::string_view kBackupDatabase = "carrel.db";
// The last file of a backup. It lies in a restored state folder until the daemon has told each
// conversation of the restore.
inline constexpr std::string_view kRestoredMark = "restored";
// A link to the database that a restore has replaced, until the daemon has read its revocations.
inline constexpr std::string_view kReplacedDatabase = "replaced.db";
// The start of the name of the folder to which a restore moves the earlier state.
inline constexpr std::string_view kBeforeRestore = "before-restore-";

// Uploads the input, which is a file, to `url`.
struct PutObject {
  std::string url;
  CARREL_FIELDS(url)
};

struct DeleteObject {
  std::string url;
  CARREL_FIELDS(url)
};

}  // namespace carrel::wire
