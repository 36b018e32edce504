#pragma once

#include "overlays/overlay.h"

// A layer of whiteouts, which takes paths of the source out of an overlay at no cost to its
// readers.
namespace carrel::overlays {

// A file in an overlay's folder: its masks, with a NUL after each.
inline constexpr std::string_view kMasksMark = "masks";

// Makes the folder `layer` hold these masks and no others. A name of a folder may be "*". A mask in
// a folder that the source lacks is left out.
Result<> write_masks(const Overlay& overlay, const std::string& layer,
                     std::span<const std::string> masks);
bool has_written_masks(const Overlay& overlay, std::span<const std::string> masks);

}  // namespace carrel::overlays
