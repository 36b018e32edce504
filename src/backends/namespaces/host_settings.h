#pragma once

#include "backends/namespaces/tree_builder.h"

// What the image `host` has of the machine's /etc, and of its record of packages.
namespace carrel::local {

// The host's paths whose change calls for a new image.
std::vector<std::string> setting_sources();

// Blocks. What the tree has already stays.
Result<> share_host_settings(const TreeBuilder& tree);

}  // namespace carrel::local
