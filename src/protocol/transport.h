#pragma once

#include "lib/base/result.h"
#include "protocol/session.h"

// Moves a session's bytes over a socket. Neither call blocks.
namespace carrel::wire {

// Reads once and feeds the session. Returns false when the peer has closed the stream.
Result<bool> receive(int socket, Session& session);

// Writes as much as the socket takes; session.backlog() tells what is left.
Result<> flush(int socket, Session& session);

}  // namespace carrel::wire
