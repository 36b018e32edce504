#pragma once

#include <memory>
#include "ipc/link.h"
#include "lib/net/socket.h"

namespace carrel {

// Sends all that `socket` yields as the input of `call`. If the socket breaks, the call is closed,
// so that the guest cannot take a part of the input for the whole.
Task<> copy_to_call(std::shared_ptr<net::Socket> socket, std::shared_ptr<Channel> call);

// Returns a socket that relays a sandboxed program's connection, for a guest that cannot pass
// descriptors. `call` is a CarryConnection, and `when_done` runs once it has ended.
Result<Fd> open_relayed_connection(Loop& loop, std::shared_ptr<Channel> call, Action when_done);

}  // namespace carrel
