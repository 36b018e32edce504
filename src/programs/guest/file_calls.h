#pragma once

#include "protocol/guest_calls.h"

namespace carrel::guest {

// Runs in a child with a workload's ids and limits, on standard input and output. So a file call
// can do nothing that a command could not, whatever links it meets.
Result<> perform_file_call(const wire::GuestCall& call);

}  // namespace carrel::guest
