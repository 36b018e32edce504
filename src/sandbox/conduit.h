#pragma once

#include <memory>
#include "ipc/link.h"

namespace carrel {

// Stands in for the far end of a program's connection, where the guest can hand over no socket.
// `call` is a CarryConnection, and `when_done` runs once it has ended.
Result<Fd> open_conduit(Loop& loop, std::shared_ptr<Channel> call, Action when_done);

}  // namespace carrel
