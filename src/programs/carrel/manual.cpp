#include "programs/carrel/manual.h"

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "programs/carrel/flags.h"

namespace carrel::cli {
namespace {

// Escapes text for roff, which would otherwise typeset dashes and quotes so that examples could not
// be copied.
std::string roff(std::string_view text) {
  std::string out = text.starts_with('.') ? "\\&" : "";
  for (const char letter : text) {
    out += letter == '\\'   ? "\\e"
           : letter == '-'  ? "\\-"
           : letter == '\'' ? "\\(aq"
           : letter == '`'  ? "\\(ga"
           : letter == '~'  ? "\\(ti"
                            : std::string(1, letter);
  }
  return out;
}

std::string page_name(const Subcommand& command) {
  return concat("carrel-", join(split(command.name, ' '), "-"));
}

std::string page_head(std::string name, std::string_view summary) {
  const std::string named = concat(".SH NAME\n", roff(name), " \\- ", roff(summary), "\n");
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return concat(".TH ", name, " 1 \"\" \"Carrel ", kVersion, "\" \"Carrel Manual\"\n", named);
}

// Converts a command's help text to roff paragraphs. An indented line is an example.
std::string paragraphs(std::string_view details) {
  std::string out;
  bool starts_paragraph = false;
  bool in_example = false;
  for (details = trim(details); !details.empty();) {
    const std::string_view line = details.substr(0, details.find('\n'));
    details.remove_prefix(std::min(line.size() + 1, details.size()));
    if (std::exchange(in_example, line.starts_with(' ')) != line.starts_with(' '))
      out += in_example ? ".nf\n" : ".fi\n";
    if (std::exchange(starts_paragraph, line.empty()) && !line.empty()) out += ".PP\n";
    if (!line.empty()) out += roff(line) + "\n";
  }
  return in_example ? out + ".fi\n" : out;
}

std::string command_page(const Subcommand& command) {
  std::string page =
      concat(page_head(page_name(command), command.summary), ".SH SYNOPSIS\n.B carrel ",
             roff(command.name), "\n", roff(trim(concat("[OPTIONS] ", command.operands))),
             "\n.SH DESCRIPTION\n", roff(command.summary), ".\n.PP\n", paragraphs(command.details),
             ".SH OPTIONS\n");
  for (const Flag* flag : flags_of(command)) {
    page += concat(".TP\n\\fB", roff(join(split(flag->names, ','), ", ")), "\\fR",
                   flag->value.empty() ? "" : concat(" \\fI", roff(flag->value), "\\fR"), "\n",
                   roff(flag->help), "\n");
  }
  return page + ".TP\n.B \\-h, \\-\\-help\nShow this help\n.SH SEE ALSO\n.BR carrel (1)\n";
}

std::string main_page() {
  std::string page =
      concat(page_head("carrel", "a Linux sandbox for every conversation with an AI agent"),
             ".SH SYNOPSIS\n.B carrel\nCOMMAND [OPTIONS]\n.SH DESCRIPTION\n"
             "The first command starts a daemon, which keeps its state in\n.BR $CARREL_HOME ,\nor "
             "else in\n"
             ".BR \\(ti/.local/state/carrel .\nWith\n.B CARREL_URL\nand\n.BR CARREL_TOKEN ,\n"
             "commands go to that server instead.\n.SH COMMANDS\n");
  for (const Subcommand& each : subcommands())
    page += concat(".TP\n.BR ", roff(page_name(each)), " (1)\n", roff(each.summary), "\n");
  return page +
         ".SH SEE ALSO\nThe manual is in\n.BR share/doc/carrel ,\nwhere Carrel is installed.\n"
         "Its page\n.B docs/commands.md\nhas the exit statuses, error codes and settings.\n";
}

}  // namespace

Result<> write_manual(const std::string& folder) {
  CARREL_CHECK(make_directories(folder, 0755));
  for (const Subcommand& each : subcommands())
    CARREL_CHECK(
        replace_file(concat(folder, "/", page_name(each), ".1"), command_page(each), 0644));
  return replace_file(folder + "/carrel.1", main_page(), 0644);
}

}  // namespace carrel::cli
