#pragma once

#include "lib/base/fd.h"
#include "model/environment/command.h"

namespace carrel::cli {

// Returns 24 rows by 80 columns if none of our standard streams is a terminal.
TerminalSize terminal_size();

// Whether programs in the sandbox will find a terminfo entry for this TERM. It looks in this
// machine's terminfo folders.
bool is_known_terminal(const std::string& kind);

// The caller's variables that describe the terminal which shows the output.
std::vector<std::string> terminal_variables();

// Whether standard input is closed or /dev/null. Telling the sandbox so saves a pipe, and programs
// such as ripgrep behave differently when their input is a pipe.
bool input_is_empty();

bool is_in_background();

// Whether standard input and standard error are both terminals.
bool can_ask_user();
bool user_agrees(std::string_view fact, std::string_view question);

// Keeps the terminal in raw mode while it lives, so that keys such as Ctrl-C go to the sandbox.
// Changes no mode if standard input is not a terminal.
class RawTerminal {
 public:
  RawTerminal();
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal();

  // A descriptor that becomes readable when the terminal's size changes.
  int resizes() const { return resizes_.get(); }

 private:
  Fd resizes_;
};

// Writes lines to standard error, with CRLF if the terminal is raw. Returns false on failure.
bool write_own_lines(std::string_view lines);

// Restores the terminal and exits with 128 + the signal. The daemon sees the connection close, and
// ends the command.
[[noreturn]] void exit_for_signal(int number);
void exit_on_termination_signals();
// Until stop_catching_interruptions(), SIGINT and SIGTERM only make the returned descriptor
// readable.
Fd catch_first_interruption();
void stop_catching_interruptions(Fd caught);

// While this object lives, a termination signal only makes check_interruption() fail, so that a
// half-written file is removed as the error propagates. The destructor then exits.
class Interruptible {
 public:
  // The signal also shuts down `socket` (-1 for none), so that a blocked read of it returns.
  explicit Interruptible(int socket);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();
};
Result<> check_interruption();

}  // namespace carrel::cli
