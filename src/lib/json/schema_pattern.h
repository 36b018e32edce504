#pragma once

#include <re2/re2.h>
#include "lib/json/schema.h"

namespace carrel {

struct Schema::Pattern {
  Pattern(const std::string& source, const RE2::Options& options) : compiled(source, options) {}

  RE2 compiled;
};

// They would have to be checked for a verdict to be right, and are not.
inline constexpr auto kUncheckedKeywords = std::to_array<std::string_view>(
    {"unevaluatedProperties", "unevaluatedItems", "$dynamicRef", "$recursiveRef"});

}  // namespace carrel
