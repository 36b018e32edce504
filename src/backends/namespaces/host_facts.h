#pragma once

#include <array>
#include <string>

#include "model/plan/diagnosis.h"
#include "model/plan/machine.h"

namespace carrel::local {

// On most systems these are symlinks into /usr.
inline constexpr auto kSystemFolders =
    std::to_array<std::string_view>({"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"});

// Fills in every fact except the cgroups. `folder` is where sandboxes' files are kept.
Result<MachineFacts> gather_host_facts(const std::string& folder);

NamespaceSettings read_namespace_settings();
std::vector<Ceiling> read_ceilings(const HostIds& ids);

}  // namespace carrel::local
