#pragma once

#include "lib/async/loop.h"

namespace carrel {

// Reading and writing non-blocking pipes and sockets. Closing the descriptor ends a wait in either
// function.

// Reads into `buffer` and returns the bytes read: none at the end of the stream or after an error.
// Lets other tasks run before each read.
Task<std::string_view> read_piece(WatchedFd* source, std::string* buffer);
// Returns false if the reader has gone. `bytes` must outlive the wait.
Task<bool> write_all(WatchedFd* sink, std::string_view bytes);

}  // namespace carrel
