// Performs a wire::MeasureFolders.
#include <fts.h>
#include <sys/stat.h>

#include <array>
#include <memory>
#include <set>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "programs/content/calls.h"
#include "protocol/codec.h"

namespace carrel::content {
namespace {

// `counted` holds the inodes of the files with several names that have been met so far.
Result<uint64_t> bytes_in(std::string path, std::set<ino_t>& counted) {
  const std::array<char*, 2> paths{path.data(), nullptr};
  const std::unique_ptr<FTS, int (*)(FTS*)> walk(
      ::fts_open(paths.data(), FTS_PHYSICAL | FTS_XDEV, nullptr), ::fts_close);
  if (!walk) return fail_errno("measure", path);
  uint64_t bytes = 0;
  while (const FTSENT* entry = ::fts_read(walk.get())) {
    // A running sandbox may remove a file at any moment.
    if (entry->fts_info == FTS_DP || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR)
      continue;
    const struct stat& status = *entry->fts_statp;
    if (S_ISDIR(status.st_mode) || status.st_nlink == 1 || counted.insert(status.st_ino).second)
      bytes += static_cast<uint64_t>(status.st_blocks) * S_BLKSIZE;
  }
  return bytes;
}

std::vector<wire::FolderSize> all_folders() {
  std::vector<wire::FolderSize> sizes;
  for (const std::string& name : names_in(".")) {
    if (name != layout::kDisks) sizes.push_back({name});
  }
  for (const std::string& name : names_in(std::string(layout::kDisks)))
    sizes.push_back({concat(layout::kDisks, "/", name)});
  for (const std::string& name : names_in("..")) {
    if (name.starts_with(wire::kBeforeRestore)) sizes.push_back({"../" + name});
  }
  return sizes;
}

}  // namespace

Result<wire::Answered> perform(Work& /*work*/, const wire::MeasureFolders& call) {
  std::vector<wire::FolderSize> sizes =
      call.disks.empty() ? all_folders() : std::vector<wire::FolderSize>();
  for (const std::string& disk : call.disks) sizes.push_back({concat(layout::kDisks, "/", disk)});
  std::set<ino_t> counted;
  for (wire::FolderSize& each : sizes) {
    CARREL_TRY(each.bytes, bytes_in(each.path, counted));
  }
  return answer_with(wire::encode(sizes));
}

}  // namespace carrel::content
