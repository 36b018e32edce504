#include "overlays/masked_index.h"

#include <unistd.h>

#include "lib/base/text.h"

namespace carrel::overlays {
namespace {

// Holds the checksum of the masked copy, and then what it was made from.
constexpr std::string_view kMaskedMark = "masked";

// An index ends with the checksum of its content, which a copy of the disk keeps.
std::string checksum_of_ours(const Overlay& overlay) {
  const std::string path = index_path(overlay.mount());
  const Result<Fd> file = open_file(overlay.written_layer(path), path);
  std::string checksum(20, '\0');
  const off_t start = file ? static_cast<off_t>(look(file->get(), "").size - checksum.size()) : -1;
  if (start < 0 || ::pread(file->get(), checksum.data(), checksum.size(), start) < 0)
    return "none ";
  return to_hex(checksum) + " ";
}

std::string mark_for(const Overlay& overlay, const Entry& theirs) {
  return concat(checksum_of_ours(overlay), content_name(theirs), " ",
                stable_hash(overlay.read_mark(kHiddenMark)));
}

}  // namespace

std::string index_path(const OverlayMount& mount) {
  return child_path(mount.kind == OverlayMount::Kind::review ? ".git" : mount.own_folder, "index");
}

bool has_ever_been_masked(const Overlay& overlay) {
  return !overlay.read_mark(kMaskedMark).empty();
}

bool sees_masked_index(const Overlay& overlay) {
  return overlay.look_written(index_path(overlay.mount())).is_file() &&
         overlay.read_mark(kMaskedMark).starts_with(checksum_of_ours(overlay));
}

bool needs_masking(const Overlay& overlay) {
  if (overlay.read_mark(kHiddenMark).empty() && !has_ever_been_masked(overlay)) return false;
  const std::string path = index_path(overlay.mount());
  return (overlay.layer_of(path) == overlay.host() || sees_masked_index(overlay)) &&
         overlay.read_mark(kMaskedMark) != mark_for(overlay, look(overlay.host(), path));
}

Result<> note_masked(const Overlay& overlay, const Entry& theirs) {
  return write_own_file(overlay.folder(), std::string(kMaskedMark), mark_for(overlay, theirs));
}

}  // namespace carrel::overlays
