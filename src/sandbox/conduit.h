#pragma once

#include <memory>
#include "ipc/link.h"

namespace carrel {

// Returns a socket that relays a sandboxed program's connection, for a guest that cannot pass
// descriptors. `call` is a CarryConnection, and `when_done` runs once it has ended.
Result<Fd> open_conduit(Loop& loop, std::shared_ptr<Channel> call, Action when_done);

}  // namespace carrel
