#include <termios.h>

#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "model/conversation/conversation.h"
#include "model/environment/secret_text.h"
#include "programs/carrel/commands.h"

namespace carrel::cli {
namespace {

Result<std::string> read_secret() {
  termios before{};
  if (::tcgetattr(STDIN_FILENO, &before) != 0) {
    // Leave room for a final line break, and for one byte too many, which the daemon refuses.
    auto piped = read_to_end(STDIN_FILENO, kLargestSecret + 2);
    if (!piped && piped.error().code == Code::too_large)
      CARREL_CHECK(check_secret_value(std::string(kLargestSecret + 1, ' ')));
    return piped;
  }
  // Turn off signals as well as echo, so that Ctrl-C cannot exit and leave echo off.
  termios unseen = before;
  unseen.c_lflag &= ~static_cast<tcflag_t>(ECHO | ISIG);
  unseen.c_cc[VEOL] = before.c_cc[VINTR];
  ::tcsetattr(STDIN_FILENO, TCSANOW, &unseen);
  const AtExit restore([&] { ::tcsetattr(STDIN_FILENO, TCSANOW, &before); });
  write_fully(STDERR_FILENO, "carrel: type or paste the secret, and press Enter: ");
  std::string line(kLargestSecret, '\0');
  CARREL_TRY(const size_t count, read_some(STDIN_FILENO, line.data(), line.size()));
  write_fully(STDERR_FILENO, "\n");
  line.resize(count);
  if (!line.ends_with('\n'))
    return fail(Code::invalid_request, "interrupted", "nothing was stored");
  return line;
}

Result<Job> prepare_set_secret(const Options& options) {
  CARREL_CHECK(check_secret_name(options.operands.front()));
  // Refuse a value given as an argument, because other users can read a command line. The message
  // does not repeat it.
  if (options.operands.size() > 1)
    return fail(Code::invalid_request, "a secret is not taken from the command line",
                R"(pipe it in: printf %s "$TOKEN" | carrel secret set NAME)");
  return [name = options.operands.front(), json = options.json]() -> Result<int> {
    CARREL_TRY(std::string value, read_secret());
    return call_daemon(
        {wire::OperationCall{"putSecret", {{"{name}", name}, {"value", std::move(value)}}},
         json})();
  };
}

constexpr auto kBoundaryCommands = std::to_array<Subcommand>({
    {"secret set", "Store a secret from standard input", "NAME", 1, SIZE_MAX, kTakesJson, false,
     prepare_set_secret, R"(
One final line break is dropped. An environment refers to it as ${secret:NAME}, in [[network.inject]],
in a tool's headers, or in the variables of a server on the host.

Example:
  printf %s "$GITHUB_TOKEN" | carrel secret set github
)"},
});

}  // namespace

std::span<const Subcommand> boundary_commands() { return kBoundaryCommands; }

}  // namespace carrel::cli
