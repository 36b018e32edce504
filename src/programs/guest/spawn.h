#pragma once

#include <functional>

#include <optional>

#include "programs/guest/confinement.h"
#include "protocol/guest_calls.h"

namespace carrel::guest {

// A child process, with the guest's ends of its streams. All of those are non-blocking.
struct Child {
  pid_t pid = 0;
  Fd in;
  Fd out;
  Fd err;
  // Holds an Error if the child could not do what was asked.
  Fd report;
  bool has_terminal = false;
  // The child's side of its terminal. The guest keeps this copy open so that a child that closes
  // its own copies is not hung up.
  Fd terminal;
  std::string directory_file;
  // A command that renews its mark sends the new one here.
  Fd new_mark;
};

wire::Actor actor_of(const wire::GuestCall& call);

// Whether the command's descendants may have to be found after it has exited.
inline bool needs_mark(const wire::Execute& execution) {
  return execution.command.leaves_nothing || execution.is_service ||
         (execution.is_detached && !execution.command.terminal);
}

// The child calls this once it is confined.
using BeWatched = std::function<Result<>()>;

// Starts a child to perform `call`. For a call other than a command, `socket`, if open, becomes the
// child's standard streams.
Result<Child> spawn(const wire::GuestCall& call, Fd socket, Confinement& confinement,
                    const BeWatched& be_watched);

// Returns the Error that the child reported, if any. Call this once the child has ended.
std::optional<Error> read_report(const Child& child);

void resize_terminal(int terminal, TerminalSize size);

}  // namespace carrel::guest
