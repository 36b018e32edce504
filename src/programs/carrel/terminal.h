#pragma once

#include "lib/base/fd.h"
#include "model/environment/command.h"

namespace carrel::cli {

// 24 by 80 if none of our streams is a terminal.
TerminalSize terminal_size();

// Whether programs in the sandbox will find a description of this TERM.
bool is_known_terminal(const std::string& kind);

bool is_in_background();

// While it lives, keys such as Ctrl-C go to the sandbox. Does nothing if our input is no terminal.
class RawTerminal {
 public:
  RawTerminal();
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal();

  // Readable when the size has changed.
  int resizes() const { return resizes_.get(); }

 private:
  Fd resizes_;
};

// Writes to standard error, legibly on a raw terminal too. False if that failed.
bool write_own_lines(std::string_view lines);

// Restores the terminal and exits with 128 + the signal. The daemon sees the connection close, and
// ends the command.
[[noreturn]] void exit_for_signal(int number);
void exit_on_termination_signals();
// Until the second call, SIGINT and SIGTERM only make the descriptor readable.
Fd catch_first_interruption();
void stop_catching_interruptions(Fd caught);

// While it lives, those signals only make check_interruption() fail, so that a half-written file is
// removed on the way out. The exit follows when it is destroyed.
class Interruptible {
 public:
  // They also end `socket`, if there is one, so that no read of it goes on waiting.
  explicit Interruptible(int socket);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();
};
Result<> check_interruption();

}  // namespace carrel::cli
