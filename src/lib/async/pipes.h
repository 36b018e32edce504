#pragma once

#include "lib/async/loop.h"

namespace carrel {

// For non-blocking pipes and sockets. Closing the descriptor ends either wait.

// Empty at the end, or after an error. It lets other tasks run before each read.
Task<std::string_view> read_piece(WatchedFd* source, std::string* buffer);
// False if the reader has gone. `bytes` must outlive the wait.
Task<bool> write_all(WatchedFd* sink, std::string_view bytes);

}  // namespace carrel
