#pragma once

#include <vector>

#include "programs/guest/waiting_call.h"

// With one host id, every file of a sandbox has the same owner. So a chown by root is recorded in
// an attribute of the file, and a stat shows that. A file with no record seems to be the asker's
// own.
namespace carrel::guest {

// The system calls that answer_owner_call() takes.
std::vector<long> owner_calls();

// Returns false, having done nothing, for any other call, and for a chown that a mount forbids.
bool answer_owner_call(const WaitingCall& waiting);

}  // namespace carrel::guest
