#pragma once

#include "services/turns/harness/profile.h"
#include "storage/bundles.h"

namespace carrel::turns {

// A harness is installed when the daemon's own bundle store has the bundle of its pinned packages.

bool is_installed(const Bundles& bundles, const Profile& profile);
json::object harness_json(const Bundles& bundles, const Profile& profile);
json::array harnesses_json(const Bundles& bundles);
// `job` supplies the variables, progress reporting and cancellation. An intact install is not
// fetched again.
Task<Result<json::object>> install_harness(Bundles* bundles, const Authority* who, std::string name,
                                           ContentJob job);
Task<Result<std::shared_ptr<const Bundle>>> harness_files(Bundles* bundles, const Profile* profile);
std::string install_hint(std::string_view name);
// Removes every build of it. Running sandboxes keep theirs.
Task<Result<>> remove_harness(Bundles* bundles, const Authority* who, std::string name);

}  // namespace carrel::turns
