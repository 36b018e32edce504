#pragma once

#include "lib/base/fd.h"
#include "lib/base/result.h"

namespace carrel::host {

// Bridges standard input and output to a socket, because a Link needs one socket and sshd gives its
// command two pipes. wire::HostOptions explains `is_paced`.
Result<Fd> join_standard_streams(bool is_paced);

}  // namespace carrel::host
