#pragma once

#include "overlays/layer_stack.h"

namespace carrel::content {

// Moves the files of the highest sealed layer of `upper`, a writable folder of the call's input,
// into that folder, and takes the layer off `stack` and off the disk's copy of it.
Result<> take_over_top_layer(const std::string& upper, overlays::LayerNames& stack);

}  // namespace carrel::content
