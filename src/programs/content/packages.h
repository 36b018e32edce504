#pragma once

#include "programs/content/work.h"

namespace carrel::content {

// Downloads pinned packages, checks each against its hash, and unpacks them into a bundle. No code
// from a package is run, not even an install script.
Result<> install_packages(Work& work, std::span<const wire::Package> packages, const Fd& root);

}  // namespace carrel::content
