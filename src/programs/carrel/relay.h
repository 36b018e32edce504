#pragma once

#include "programs/carrel/call.h"

namespace carrel::cli {

struct RelayOptions {
  bool send_input = false;
  // Put our terminal in raw mode, and pass on changes of its size.
  bool terminal = false;
  // The output is one JSON document, so an error that follows it must not add another.
  bool one_document = false;
  // End when nobody reads our output any more, even if there is nothing to write.
  bool end_with_reader = false;
  // It says that a port is connected, and is not the port's.
  bool skip_first_byte = false;
  // An interruption goes to the daemon, which answers it with the outcome; and a daemon that has
  // gone silent is an error.
  bool is_turn = false;
  std::string* copy_of_output = nullptr;
};

// Joins the call to our standard streams until it is answered, and returns its exit status.
Result<int> relay(Call& call, const RelayOptions& options);

// A reader that has gone ends us with the status of SIGPIPE, silently, as it would any filter.
Result<> write_output(int fd, std::string_view bytes);

}  // namespace carrel::cli
