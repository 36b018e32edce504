#pragma once

#include <set>
#include "overlays/overlay.h"

// A layer that takes paths of the source out of an overlay, or replaces their text, at no cost to
// its readers.
namespace carrel::overlays {

// Makes the folder `layer` hold these masks and no others. A name with a "*" is a pattern. A mask
// in a folder that the source lacks is left out.
Result<> write_masks(const Overlay& overlay, const std::string& layer, const Masks& masks);
// Replaces each written file of which `layer` has a newer version. npm rewrites what it
// reads of its index, and that copy would hide all that the host has fetched since. The overlay
// must not be mounted.
void renew_outdated_copies(const Overlay& overlay, const std::string& layer);
bool has_written_masks(const Overlay& overlay, const Masks& masks);
// The paths of the masks that were last written.
std::set<std::string> masked_paths(const Overlay& overlay);

}  // namespace carrel::overlays
