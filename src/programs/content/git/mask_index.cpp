#include "programs/content/git/mask_index.h"

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "overlays/git_files.h"
#include "overlays/masked_index.h"
#include "programs/content/git/index_copy.h"
#include "programs/content/git/open_files.h"

namespace carrel::git {
namespace {

// Returns nullopt if the index lists nothing that is hidden, or cannot be read.
std::optional<std::string> masked(const std::string& bytes, const std::string& hidden,
                                  const std::string& scratch) {
  const Result<IndexCopy> copy = IndexCopy::of(scratch, bytes);
  if (!copy) return std::nullopt;
  const std::vector<std::string_view> paths = split(hidden, '\0');
  const Result<bool> has_changed = copy->set_skipped([&](const char* path) {
    return std::ranges::any_of(paths, [&](std::string_view each) { return is_within(path, each); })
               ? std::optional(true)
               : std::nullopt;
  });
  Result<std::string> result =
      has_changed.value_or(false) ? copy->bytes() : fail(Code::not_found, "");
  return result ? std::optional(std::move(*result)) : std::nullopt;
}

}  // namespace

Result<> mask_index(const overlays::Overlay& overlay, const std::string& scratch) {
  const std::string path = overlays::index_path(overlay.mount());
  if (!needs_masking(overlay) || is_open_in_sandbox(overlay, path)) return {};
  const Result<Fd> file = overlays::open_file(overlay.host(), path);
  struct stat status{};
  if (!file || ::fstat(file->get(), &status) != 0)
    return note_masked(overlay, overlays::look(overlay.host(), path));
  const overlays::Entry theirs = overlays::look(file->get(), "");
  CARREL_TRY(const std::string bytes, read_to_end(file->get(), SIZE_MAX));
  const auto copy = masked(bytes, overlay.read_mark(overlays::kHiddenMark), scratch);
  if (!copy && !sees_masked_index(overlay)) return note_masked(overlay, theirs);
  const bool is_carried = overlay.mount().is_carried();
  const bool was_clean =
      is_carried && overlay.fingerprint() == overlay.read_mark(overlays::kCarriedMark);
  if (is_carried)
    CARREL_CHECK(
        overlays::write_own_file(overlay.folder(), std::string(overlays::kSeenIndex), bytes));
  // Git reads a file again if it is no older than the index, so the copy must keep the time.
  if (!put_in_upper(overlay, path, copy.value_or(bytes), &status.st_mtim))
    return fail_errno("write", "the sandbox's copy of git's index");
  CARREL_CHECK(note_masked(overlay, theirs));
  if (!was_clean) return {};
  return overlays::write_own_file(overlay.folder(), std::string(overlays::kCarriedMark),
                                  overlay.fingerprint());
}

}  // namespace carrel::git
