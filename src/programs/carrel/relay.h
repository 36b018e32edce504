#pragma once

#include "programs/carrel/call.h"

namespace carrel::cli {

// How relay() connects a call to our standard streams.
struct RelayOptions {
  bool send_input = false;
  // Put our terminal in raw mode, and pass on changes of its size.
  bool terminal = false;
  // The output is one JSON document, so an error that follows it must not add another.
  bool one_document = false;
  // End when nobody reads our output any more, even if there is nothing to write.
  bool end_with_reader = false;
  // Drop the first byte of output, which only signals that a port is connected.
  bool skip_first_byte = false;
  // The call is an agent's turn. The first SIGINT or SIGTERM is forwarded to the daemon, which
  // answers with the turn's outcome. A daemon that is silent for a minute is an error.
  bool is_turn = false;
  std::string* copy_of_output = nullptr;
};

// Connects the call to our standard streams until it is answered, and returns its exit status.
Result<int> relay(Call& call, const RelayOptions& options);

// If the reader has gone, exits silently with the status of SIGPIPE, as a Unix filter would.
Result<> write_output(int fd, std::string_view bytes);

}  // namespace carrel::cli
