#pragma once

#include <re2/re2.h>
#include "lib/json/schema.h"

namespace carrel {

// A compiled pattern. It is defined here so that schema.h need not include RE2.
struct Schema::Pattern {
  Pattern(const std::string& source, const RE2::Options& options) : compiled(source, options) {}

  RE2 compiled;
};

// Keywords that affect whether a value is valid, but that the validator does not implement.
inline constexpr auto kUncheckedKeywords = std::to_array<std::string_view>(
    {"unevaluatedProperties", "unevaluatedItems", "$dynamicRef", "$recursiveRef"});

}  // namespace carrel
