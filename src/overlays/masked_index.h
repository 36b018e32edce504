#pragma once

#include "overlays/overlay.h"

// Git cannot read a tracked file that a mount hides. It would show the file as modified, and
// `git add -A` and `git stash` would fail. So for as long as the sandbox has not written the index,
// it sees a masked copy of the host's, in which those files have the skip-worktree bit.
namespace carrel::overlays {

// A file in an overlay's folder: the paths to mask, from the top of the work tree, with NULs
// between.
inline constexpr std::string_view kHiddenMark = "hidden";

// The path in the overlay of the index of its work tree.
std::string index_path(const OverlayMount& mount);

bool has_ever_been_masked(const Overlay& overlay);
// Whether the sandbox sees a masked copy that it has not changed.
bool sees_masked_index(const Overlay& overlay);
// Whether the host's index, or what is hidden, has changed since the copy was made.
bool needs_masking(const Overlay& overlay);
// Notes that the sandbox now sees what it should of the host's index, which is `theirs`.
Result<> note_masked(const Overlay& overlay, const Entry& theirs);

}  // namespace carrel::overlays
