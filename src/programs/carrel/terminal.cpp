#include "programs/carrel/terminal.h"

#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include <algorithm>
#include <array>
#include <csignal>

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"

namespace carrel::cli {
namespace {

// Global, because a signal handler must reach them.
termios saved_settings;
volatile std::sig_atomic_t is_raw = 0;
volatile std::sig_atomic_t defer_exit = 0;
volatile std::sig_atomic_t deferred_signal = 0;
volatile std::sig_atomic_t socket_to_end = -1;

void on_termination_signal(int number) {
  // A second signal exits at once, even within an Interruptible.
  if (defer_exit == 0 || deferred_signal != 0) exit_for_signal(number);
  deferred_signal = number;
  ::shutdown(socket_to_end, SHUT_RDWR);
}

sigset_t interrupting_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM}) ::sigaddset(&signals, number);
  return signals;
}

void restore_terminal() {
  if (is_raw != 0) ::tcsetattr(STDIN_FILENO, TCSANOW, &saved_settings);
  is_raw = 0;
}

}  // namespace

TerminalSize terminal_size() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    winsize size{};
    if (::ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row > 0) return {size.ws_row, size.ws_col};
  }
  return {};
}

bool is_known_terminal(const std::string& kind) {
  return !kind.contains('/') &&
         std::ranges::any_of(std::array{"/usr/share", "/lib", "/etc"}, [&](const char* base) {
           return exists(concat(base, "/terminfo/", kind.substr(0, 1), "/", kind));
         });
}

bool input_is_empty() {
  struct stat status{};
  return ::fstat(STDIN_FILENO, &status) != 0 ||
         (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3));
}

std::vector<std::string> terminal_variables() {
  if (::isatty(STDOUT_FILENO) == 0) return {};
  std::vector<std::string> variables = environment_variables(std::array{"COLORTERM", "COLORFGBG"});
  if (const auto kind = environment_variable("TERM"); kind && is_known_terminal(*kind))
    variables.push_back("TERM=" + *kind);
  return variables;
}

bool can_ask_user() { return ::isatty(STDIN_FILENO) != 0 && ::isatty(STDERR_FILENO) != 0; }

bool user_agrees(std::string_view fact, std::string_view question) {
  write_fully(STDERR_FILENO, concat("carrel: ", fact, "\ncarrel: ", question,
                                    " Type yes or no, and press Enter:\n"));
  std::array<char, 64> typed{};
  const size_t count = read_some(STDIN_FILENO, typed.data(), typed.size()).value_or(0);
  const std::string answer = lower_case(trim({typed.data(), count}));
  return answer == "y" || answer == "yes";
}

bool is_in_background() {
  const pid_t foreground = ::tcgetpgrp(STDIN_FILENO);
  return foreground > 0 && foreground != ::getpgrp();
}

RawTerminal::RawTerminal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGWINCH);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  resizes_.reset(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  // Report one resize now, because the size may have changed since the request was built.
  ::raise(SIGWINCH);
  if (::tcgetattr(STDIN_FILENO, &saved_settings) != 0) return;
  termios raw = saved_settings;
  ::cfmakeraw(&raw);
  is_raw = 1;
  ::tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

RawTerminal::~RawTerminal() { restore_terminal(); }

bool write_own_lines(std::string_view lines) {
  const std::string_view ending = is_raw != 0 && ::isatty(STDERR_FILENO) != 0 ? "\r\n" : "\n";
  return std::ranges::all_of(split(lines, '\n'), [&](std::string_view line) {
    return write_fully(STDERR_FILENO, concat(line, ending)) == 0;
  });
}

void exit_for_signal(int number) {
  restore_terminal();
  ::_exit(128 + number);
}

void exit_on_termination_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGQUIT}) std::signal(number, on_termination_signal);
  if (std::signal(SIGHUP, on_termination_signal) == SIG_IGN)
    std::signal(SIGHUP, SIG_IGN);  // under nohup
  std::signal(SIGPIPE, SIG_IGN);
}

Fd catch_first_interruption() {
  const sigset_t signals = interrupting_signals();
  Fd caught(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (caught) ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  return caught;
}

void stop_catching_interruptions(Fd caught) {
  drain(caught.get());
  const sigset_t signals = interrupting_signals();
  ::sigprocmask(SIG_UNBLOCK, &signals, nullptr);
}

Interruptible::Interruptible(int socket) {
  socket_to_end = socket;
  defer_exit = 1;
}

Interruptible::~Interruptible() {
  defer_exit = 0;
  if (deferred_signal != 0) exit_for_signal(deferred_signal);
}

Result<> check_interruption() {
  if (deferred_signal != 0) return fail(Code::io_error, "interrupted");
  return {};
}

}  // namespace carrel::cli
