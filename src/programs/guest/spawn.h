#pragma once

#include <functional>

#include <optional>

#include "programs/guest/confinement.h"
#include "protocol/guest_calls.h"

namespace carrel::guest {

// Our ends of a child's streams. All are non-blocking.
struct Child {
  pid_t pid = 0;
  Fd in;
  Fd out;
  Fd err;
  // Holds an Error if the child could not do what was asked.
  Fd report;
  bool has_terminal = false;
  // The child's side of its terminal. While we hold it, a child that closes its own is not hung up.
  Fd terminal;
  std::string directory_file;
};

// The child calls this once it is confined.
using BeWatched = std::function<Result<>()>;

// `socket`, if there is one, is the standard input and output of a call that is no command.
Result<Child> spawn(const wire::GuestCall& call, Fd socket, Confinement& confinement,
                    const BeWatched& be_watched);

// Call this once the child has ended.
std::optional<Error> read_report(const Child& child);

void resize_terminal(int terminal, TerminalSize size);

}  // namespace carrel::guest
