#pragma once

#include "programs/content/layer_copy.h"

// In this header the disk is the call's input, and `upper` is one of overlays::uppers_of().
namespace carrel::content {

// /tmp and /run are not copied, because they do not survive a sandbox's sleep either.
bool is_left_out(const std::string& upper, const std::string& path);
Result<> remove_passing_folders(int root_layer);

// Copies `upper` and its sealed layers into the one folder `name` of the draft.
Result<uint64_t> copy_whole(const Work& work, const std::string& upper, std::string_view name,
                            Sha256* hash = nullptr);

// Makes the draft a disk with the same review mounts, and with empty writable folders.
Result<> draft_empty_disk(const Work& work);
// Makes the draft a copy of the disk that has no sealed layers.
Result<> draft_whole_disk(const Work& work);

// Waits until no diff or apply is at work on the disk, and keeps those out while the result lasts.
Result<Fd> lock_review_mounts();

}  // namespace carrel::content
