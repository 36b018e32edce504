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
    "this sandbox withholds it, as `sudo = false` in an environment does";

// What sudo sends to the SudoServer. The first byte on the socket carries descriptors for the three
// standard streams and the working directory. The request follows, prefixed with its 32-bit length.
// After that, each byte is a signal to forward.
struct SudoRequest {
  std::vector<std::string> argv;
  std::vector<std::string> variables;
  uint32_t user = 0;
  uint32_t group = 0;
  std::vector<uint32_t> other_groups;
  // Empty to stay in the caller's working directory.
  std::string directory;
  uint32_t mask = 0;
  CARREL_FIELDS(argv, variables, user, group, other_groups, directory, mask)
};

struct SudoReply {
  // The exit status, as a shell would report it.
  uint8_t status = 1;
  std::string problem;
  CARREL_FIELDS(status, problem)
};

// Execs the requested command. Returns an exit status only if the program could not be started.
int execute_for_sudo(const SudoRequest& request);

// The entry point of carrel-guest when it is run under the name `sudo`.
int run_sudo(std::vector<std::string> words);

}  // namespace carrel::guest
