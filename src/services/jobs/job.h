#pragma once

#include <cstdint>
#include <string>

namespace carrel::jobs {

// A command that goes on without its caller.
struct Job {
  // The numeric values are stored: add new members at the end. A lost job ended with its sandbox.
  enum class State : uint8_t { running, exited, stopped, lost };
  std::string id;
  std::string command;
  // Its output goes to a terminal that can be attached, and not to a log.
  bool is_terminal = false;
  State state = State::running;
  int64_t exit_code = 0;
  int64_t started_ms = 0;
  int64_t ended_ms = 0;
  // How much of the log job_output has given.
  int64_t read_bytes = 0;
  // Its denials, and what else its end must be told with. One to a line.
  std::string remarks;

  std::string_view state_name() const;
  // Such as "exited with status 1".
  std::string ending() const;
  // A path in the sandbox.
  std::string log() const;
};

}  // namespace carrel::jobs
