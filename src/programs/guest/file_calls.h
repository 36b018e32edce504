#pragma once

#include "protocol/guest_calls.h"

namespace carrel::guest {

// Performs a file call over standard input and output. It runs in a child with a workload's ids and
// limits, so it can do nothing that a command could not, whatever symlinks it follows.
Result<> perform_file_call(const wire::GuestCall& call);

}  // namespace carrel::guest
