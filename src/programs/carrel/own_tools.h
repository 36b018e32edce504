#pragma once

#include "model/policy/boundary.h"

namespace carrel::cli {

// The caller's toolchains, caches and harmless variables, for a project whose repository is at
// `top` and whose commands start in `folder`. The CLI does this search, because only it has the
// caller's variables.
std::vector<Addition> find_own_tools(const std::string& top, const std::string& folder);

}  // namespace carrel::cli
