#pragma once

#include <string>

#include "model/plan/diagnosis.h"
#include "model/plan/machine.h"

namespace carrel::local {

// Fills in every fact except the cgroups. `folder` is where sandboxes' files are kept.
Result<MachineFacts> gather_host_facts(const std::string& folder);

NamespaceSettings read_namespace_settings();
std::vector<Ceiling> read_ceilings(const HostIds& ids);

}  // namespace carrel::local
