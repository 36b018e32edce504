#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>
#include "lib/base/fields.h"
#include "lib/base/result.h"

namespace carrel::guest {

inline constexpr std::string_view kSudoSocket = "carrel-sudo";
inline constexpr std::string_view kNoSudo =
    "only commands of the E2B API may use it; others can be run with --user root";

// A first byte carries the working directory and the three streams. This follows, after its 32-bit
// length, and then a byte for each signal to pass on.
struct SudoRequest {
  std::vector<std::string> argv;
  std::vector<std::string> variables;
  uint32_t user = 0;
  uint32_t group = 0;
  // Empty to stay in the caller's.
  std::string directory;
  uint32_t mask = 0;
  CARREL_FIELDS(argv, variables, user, group, directory, mask)
};

struct SudoReply {
  // As a shell would report it.
  uint8_t status = 1;
  std::string problem;
  CARREL_FIELDS(status, problem)
};

// Returns only if the program could not be started, with the status for that.
int execute_for_sudo(const SudoRequest& request);

// The program that carrel-guest is under the name `sudo`.
int run_sudo(std::vector<std::string> words);

}  // namespace carrel::guest
