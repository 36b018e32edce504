#pragma once

#include <sys/types.h>

#include <span>

#include "lib/base/fd.h"
#include "model/plan/plan.h"
#include "programs/launcher/filter.h"

namespace carrel::launcher {

// Stops at the first step that fails, with an error that names it.
Result<> perform_all(std::span<const Step> steps, const Filter& filter);

// Like perform_all(), but first moves this process to a new mount namespace, which receives the
// host's mount changes and propagates none back.
Result<> perform_in_own_namespace(std::span<const Step> steps);

Result<Fd> make_user_namespace(std::string_view uid_map, std::string_view gid_map,
                               bool deny_setgroups);
Result<> write_id_maps(pid_t pid, std::string_view uid_map, std::string_view gid_map,
                       bool deny_setgroups);

}  // namespace carrel::launcher
