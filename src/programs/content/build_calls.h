#pragma once

#include "programs/content/stack.h"
#include "programs/content/work.h"

namespace carrel::content {

// The name in the draft folder of the layer that a step of a build makes.
inline constexpr std::string_view kStepLayer = "step";

// Stores that layer on top of `parent`. `stack` has all of them, and `content` is a digest of the
// new one.
Result<Image> store_step(const Work& work, Image parent, const Stack& stack,
                         const std::string& content, uint64_t size);

}  // namespace carrel::content
