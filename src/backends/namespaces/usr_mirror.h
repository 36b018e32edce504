#pragma once

#include "backends/namespaces/tree_builder.h"

// The layer that lies directly on the host's /usr. These functions block.
//
// Where the host's root has no id in a sandbox, overlayfs can write nothing in root's folders. So
// this layer has an empty folder of the sandbox's own for each. Where the host's root does have an
// id, the sandbox's root could read its private files, so this layer hides those.
namespace carrel::local {

// What the layer has to hide.
std::vector<std::string> private_usr_files(const MachineFacts& facts);
// Makes the part that must be there before a sandbox starts.
Result<> begin_usr_mirror(const std::string& layer, const MachineFacts& facts);
// Adds the other folders. That takes seconds, so it waits until a sandbox needs them.
Result<> complete_usr_mirror(const std::string& layer, const HostIds& ids);

}  // namespace carrel::local
