#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>

#include "base/files.h"
#include "base/system.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace carrel::cli {
namespace {

constexpr int kBadUsage = 2;

// If the caller closed one of the three, our socket would take its number and get its bytes.
void occupy_standard_descriptors() {
  for (int number = 0; number < 3; ++number) {
    if (::fcntl(number, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

std::string overview() {
  std::string text =
      "Carrel gives every conversation with an AI agent its own Linux sandbox.\n\n"
      "Usage: carrel COMMAND [OPTIONS]\n\nCommands:\n";
  for (const Subcommand& each : subcommands()) {
    text += concat("  ", each.name, std::string(9 - each.name.size(), ' '), each.summary, "\n");
  }
  return text +
         "\nExamples:\n"
         "  carrel exec -- python3 -c 'print(6 * 7)'      in a sandbox that is thrown away\n"
         "  carrel exec -c demo -- git init app           in one whose files are kept\n"
         "  claude mcp add carrel -- carrel mcp -c demo   give that sandbox to an agent\n\n"
         "`carrel help COMMAND` shows its options and examples. `carrel --version` shows the "
         "version.\n";
}

int report(const Error& error, bool as_json, int status) {
  if (as_json) write_fully(STDOUT_FILENO, error_json(error) + "\n");
  write_fully(STDERR_FILENO, error_lines(error));
  return status;
}

int print_and_exit(const std::string& text) {
  const Result<> printed = print(text);
  return printed ? 0 : report(printed.error(), false, 1);
}

Error unknown_command(std::string_view word) {
  std::vector<std::string_view> names;
  for (const Subcommand& each : subcommands()) names.push_back(each.name);
  return {Code::invalid_request, concat("there is no command ", quote(word), " in this version"),
          word.starts_with('-') ? "options go after the command; see `carrel help`"
                                : suggestion(word, names) + "see `carrel help`"};
}

int run(std::vector<std::string> words) {
  if (words.empty()) {
    write_fully(STDERR_FILENO, overview());
    return kBadUsage;
  }
  if (words[0] == "--version" || words[0] == "-V")
    return print_and_exit(concat("carrel ", kVersion, "\n"));
  if (words[0] == "help" || words[0] == "--help" || words[0] == "-h") {
    if (words.size() == 1) return print_and_exit(overview());
    words = {words[1], "--help"};
  }
  const auto commands = subcommands();
  const auto command = std::ranges::find(commands, words[0], &Subcommand::name);
  if (command == commands.end()) return report(unknown_command(words[0]), false, kBadUsage);

  words.erase(words.begin());
  const Parsed parsed = parse(*command, std::move(words));
  if (!parsed.job)
    return report(parsed.job.error(), parsed.json,
                  command->runs_a_program ? kStatusRefused : kBadUsage);
  const Result<int> status = (*parsed.job)();
  return status ? *status
                : report(status.error(), parsed.json, command->runs_a_program ? kStatusRefused : 1);
}

}  // namespace
}  // namespace carrel::cli

int main(int argc, char** argv) {
  carrel::cli::occupy_standard_descriptors();
  // Under a umask that shuts out the owner, we could not use the state folder that we had just
  // made.
  ::umask(::umask(0) & 077U);
  carrel::cli::exit_on_termination_signals();
  return carrel::cli::run({argv + 1, argv + argc});
}
