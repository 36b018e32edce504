#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "programs/carrel/commands.h"
#include "programs/carrel/completion.h"
#include "programs/carrel/manual.h"
#include "programs/carrel/terminal.h"

namespace carrel::cli {
namespace {

// If the caller closed standard input, output or error, our socket would take that number and be
// used in its place.
void occupy_standard_descriptors() {
  for (int number = 0; number < 3; ++number) {
    if (::fcntl(number, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

// One line of help for each command whose name begins with `start`.
std::string listing(std::string_view start,
                    const std::vector<Subcommand>& commands = subcommands()) {
  std::string text;
  for (const Subcommand& each : commands) {
    if (each.name.starts_with(start))
      text += concat("  ", each.name, std::string(21 - each.name.size(), ' '), each.summary, "\n");
  }
  return text;
}

std::string overview() {
  std::string text = R"(Carrel gives every conversation with an AI agent its own Linux sandbox.

Usage: carrel COMMAND [OPTIONS]

To begin, in a project's folder:
  carrel agent claude                    work with an agent, on a private copy
  carrel diff .                          see what it changed
  carrel apply .                         keep that
  carrel exec --project . -- npm test    run a command there yourself
)";
  for (const CommandGroup& group : command_groups())
    text += concat("\n", group.heading, ":\n", listing("", group.commands));
  return text +
         "\nAn ID is a conversation's name, or a folder such as `.` for that project's own.\n"
         "`carrel help COMMAND` shows its options and examples. `carrel --version` shows the "
         "version.\n";
}

int print_and_exit(const std::string& text) {
  const Result<> printed = print(text);
  return printed ? 0 : report_error(printed.error(), false, 1);
}

Error unknown_command(std::string_view word) {
  std::vector<std::string_view> names;
  for (const Subcommand& each : subcommands()) names.push_back(each.name);
  return {Code::invalid_request, concat("there is no command ", quote(word), " in this version"),
          word.starts_with('-')
              ? "options go after the command; see `carrel help`"
              : concat(suggestion(word, names), "see `carrel help", word.contains(' ') ? " " : "",
                       word.substr(0, word.contains(' ') ? word.find(' ') : 0), "`")};
}

bool asks_for_help(std::string_view word) {
  return word == "help" || word == "--help" || word == "-h";
}

// Asks a person on a terminal whether to give up changes that are not applied.
bool user_insists(const Error& error) {
  return error.code == Code::unapplied_changes && can_ask_user() &&
         user_agrees(error.message, "delete them?");
}

int run_command(const Subcommand& command, std::vector<std::string> words) {
  const Parsed parsed = parse(command, words);
  Result<int> status = parsed.job ? (*parsed.job)() : std::unexpected(parsed.job.error());
  if (!status && (command.takes & kTakesForce) != 0 && !parsed.json &&
      user_insists(status.error())) {
    words.insert(words.begin(), "--force");
    status = parse(command, words).job.value()();
  }
  if (status) return *status;
  if (command.report != nullptr) return command.report(status.error(), parsed.json);
  return report_error(status.error(), parsed.json,
                      command.runs_a_program ? kStatusRefused
                      : parsed.job           ? 1
                                             : kBadUsage);
}

int run(std::vector<std::string> words) {
  if (words.empty()) {
    write_fully(STDERR_FILENO, overview());
    return kBadUsage;
  }
  if (words[0] == "--version" || words[0] == "-V")
    return print_and_exit(concat("carrel ", kVersion, "\n"));
  // `__complete` is for the completion scripts, and `__manual` is for the build.
  if (words[0] == "__complete")
    return print_and_exit(completions({words.begin() + 1, words.end()}));
  if (words[0] == "__manual" && words.size() == 2) {
    const Result<> written = write_manual(words[1]);
    return written ? 0 : report_error(written.error(), false, 1);
  }
  if (asks_for_help(words[0])) {
    if (words.size() == 1) return print_and_exit(overview());
    words.erase(words.begin());
    words.resize(std::min<size_t>(words.size(), listing(words[0] + " ").empty() ? 1 : 2));
    words.emplace_back("--help");
  }
  // Making the list of all commands would add a twentieth to a short `exec`.
  const std::span<const Subcommand> frequent = sandbox_commands();
  if (const auto found = std::ranges::find(frequent, words[0], &Subcommand::name);
      found != frequent.end())
    return run_command(*found, {words.begin() + 1, words.end()});
  if (const std::string members = listing(words[0] + " "); !members.empty()) {
    const std::string usage =
        concat("Usage: carrel ", words[0], " COMMAND [OPTIONS]\n\nCommands:\n", members,
               "\n`carrel help ", words[0], " COMMAND` shows its options and examples.\n");
    if (words.size() == 1) {
      write_fully(STDERR_FILENO, usage);
      return kBadUsage;
    }
    if (asks_for_help(words[1])) return print_and_exit(usage);
    words[1] = concat(words[0], " ", words[1]);
    words.erase(words.begin());
  }
  const auto commands = subcommands();
  const auto command = std::ranges::find(commands, words[0], &Subcommand::name);
  if (command == commands.end()) return report_error(unknown_command(words[0]), false, kBadUsage);
  return run_command(*command, {words.begin() + 1, words.end()});
}

}  // namespace
}  // namespace carrel::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory, when to abort is right.
int main(int argc, char** argv) {
  carrel::cli::occupy_standard_descriptors();
  // Clear the umask's owner bits, or we could create a state folder that we cannot use.
  ::umask(::umask(0) & 077U);
  carrel::cli::exit_on_termination_signals();
  return carrel::cli::run({argv + 1, argv + argc});
}
