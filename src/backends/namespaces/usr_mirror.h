#pragma once

#include "backends/namespaces/tree_builder.h"

// The layer that lies directly on the host's /usr. These functions block.
//
// Where the host's root has no id in a sandbox, overlayfs can write nothing in root's folders. So
// this layer has an empty folder of the sandbox's own for each. Elsewhere it is empty.
namespace carrel::local {

// Makes the part that must be there before a sandbox starts.
Result<> begin_usr_mirror(const std::string& layer, const MachineFacts& facts);
// Adds the other folders. That takes seconds, so it waits until a sandbox needs them.
Result<> complete_usr_mirror(const std::string& layer, const HostIds& ids);

}  // namespace carrel::local
