#pragma once

#include <vector>

#include "lib/base/fd.h"
#include "lib/base/result.h"

// Each writable folder of a disk may lie on sealed layers, which other disks share and which no
// sandbox writes. A file beside the folder, with the suffix ".stack", names those layers, one to a
// line and lowest first. In this header `upper` is the path of such a folder, from `disk`.
namespace carrel::overlays {

inline constexpr std::string_view kUpper = "upper";
inline constexpr std::string_view kStackSuffix = ".stack";
// With an image's layers, the stack has to fit in the one page of a mount's options.
inline constexpr size_t kDeepestStack = 12;

using LayerNames = std::vector<std::string>;

// A sealed layer's folder, from the local provider's folder.
std::string sealed_path(std::string_view layer);
// The file beside it that lists what the running sandbox had when the layer was copied from it.
std::string listing_path(std::string_view layer);
// The layers as overlayfs wants them in lowerdir, each followed by a colon.
std::string as_lower_folders(const LayerNames& layers);

// The writable folders of the root, of /usr and of each review mount.
std::vector<std::string> uppers_of(int disk);

Result<LayerNames> read_stack(int disk, const std::string& upper);
Result<> write_stack(int disk, const std::string& upper, const LayerNames& layers);
// Whether the folder has its own copy of each hard-linked file of its sealed layers.
bool has_own_hard_links(int disk, const std::string& upper);
Result<> note_own_hard_links(int disk, const std::string& upper);
// Opens the folder and its sealed layers, highest first. The working directory must be the local
// provider's folder.
Result<std::vector<Fd>> open_layers(int disk, const std::string& upper);

}  // namespace carrel::overlays
