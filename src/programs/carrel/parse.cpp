// CLI11's Formatter.hpp needs App.hpp first.
// clang-format off
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
// clang-format on

#include "lib/base/text.h"
#include "programs/carrel/flags.h"
#include "programs/carrel/project.h"

namespace carrel::cli {
namespace {

class Formatter final : public CLI::Formatter {
 public:
  explicit Formatter(const Subcommand& command) : command_(command) { column_width(32); }
  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return concat("\nUsage: carrel ", command_.name, " [OPTIONS] ", command_.operands, "\n");
  }
  std::string make_positionals(const CLI::App* /*app*/) const override { return {}; }
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_expected_min() == 0 ? "" : " " + option->get_type_name();
  }

 private:
  const Subcommand& command_;
};

void declare(CLI::App& app, const Flag& flag, Options& options) {
  const std::string names(flag.names);
  const std::string help(flag.help);
  std::visit(
      Cases{[&](bool Options::* member) { return app.add_flag(names, options.*member, help); },
            [&](auto member) {
              const auto store = [&options, member](const CLI::results_t& values) {
                if constexpr (requires { (options.*member).size(); }) {
                  options.*member = values;
                } else {
                  options.*member = values.front();
                }
                return true;
              };
              CLI::Option* added =
                  app.add_option(names, store, help)->type_name(std::string(flag.value));
              return requires { (options.*member).size(); } ? added->take_all() : added;
            }},
      flag.member);
}

std::unexpected<Error> bad_usage(const Subcommand& command, std::string message,
                                 std::string_view hint = {}) {
  return fail(Code::invalid_request, std::move(message),
              concat(hint, "see `carrel help ", command.name, "`"));
}

std::unexpected<Error> unknown_option(const Subcommand& command, std::string_view word) {
  std::vector<std::string_view> known{"--help"};
  for (const Flag* flag : flags_of(command)) known.push_back(flag->long_name());
  const std::string_view name = word.substr(0, word.find('='));
  return bad_usage(command, concat(command.name, " has no option ", quote(name)),
                   suggestion(name, known));
}

// Whether parsing `word` may need `flag` to be declared. Help lists every flag, and a group of
// short flags may include any of them.
bool may_need(const Flag& flag, std::string_view word) {
  if (word.starts_with("--"))
    return word.starts_with("--help") || word.starts_with(flag.long_name());
  return word.starts_with("-h") ||
         (word.starts_with('-') && (word.size() > 2 || flag.names.contains(word)));
}

// `-c $ID --json` with an empty $ID must not make a conversation named "--json".
Result<> check_values_are_not_options(const Subcommand& command,
                                      std::span<const std::string> words) {
  for (size_t i = 0; i + 1 < words.size() && (!command.runs_a_program || words[i].starts_with('-'));
       ++i) {
    const Flag* flag = find_flag(command, words[i]);
    if (flag == nullptr || flag->value.empty()) continue;
    if (find_flag(command, words[++i]) != nullptr) {
      return bad_usage(command,
                       concat(words[i - 1], " needs a value, but ", words[i], " follows it"));
    }
  }
  return {};
}

Result<Job> parse_into(Options& options, const Subcommand& command,
                       std::vector<std::string> words) {
  const auto separator = std::ranges::find(words, "--");
  const std::vector<std::string> after(separator == words.end() ? separator : separator + 1,
                                       words.end());
  const bool has_separator = separator != words.end();
  words.erase(separator, words.end());

  CARREL_CHECK(check_values_are_not_options(command, words));

  CLI::App app{std::string(command.summary), "carrel"};
  // Declare only the flags that may be used. Declaring them all would take a tenth of a short
  // command's run time.
  for (const Flag* flag : flags_of(command)) {
    if (std::ranges::any_of(words, [&](const auto& word) { return may_need(*flag, word); }))
      declare(app, *flag, options);
  }
  // Without "--", the first word that is no option starts the program's own command line.
  app.allow_extras()->prefix_command(command.runs_a_program && !has_separator);
  try {
    std::ranges::reverse(words);
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    app.formatter(std::make_shared<Formatter>(command));
    return Job([text = concat(app.help(), command.details)]() -> Result<int> {
      CARREL_CHECK(print(text));
      return 0;
    });
  } catch (const CLI::ParseError& error) {
    return bad_usage(command, printable(error.what()));
  }

  options.operands = app.remaining();
  for (const std::string& word : options.operands) {
    // A word that starts with "- " is not an option: a prompt may start with a list bullet.
    if (word.starts_with('-') && word != "-" && !word.starts_with("- "))
      return unknown_option(command, word);
    if (command.runs_a_program) break;
  }
  // In `carrel exec git log -- file`, it is not clear whether "--" is meant for Carrel or for git.
  if (command.runs_a_program && has_separator && !options.operands.empty()) {
    return bad_usage(command, concat(quote(options.operands.front()), " comes before --"),
                     "put the whole command after the first --; ");
  }
  options.operands.insert(options.operands.end(), after.begin(), after.end());
  if (options.operands.size() > command.most_operands) {
    return bad_usage(command,
                     concat("unexpected argument ", quote(options.operands[command.most_operands])),
                     command.operands == "PROMPT" ? "put the whole prompt in quotes; " : "");
  }
  if (options.operands.size() < command.least_operands) {
    return bad_usage(command, concat(command.name, " needs ", command.operands));
  }
  if (options.conversation) options.conversation = conversation_named(*options.conversation);
  const std::string_view first = command.operands.substr(0, command.operands.find(' '));
  for (size_t i = 0; i < options.operands.size() && (first == "ID..." || (first == "ID" && i == 0));
       ++i)
    options.operands[i] = conversation_named(options.operands[i]);
  return command.operation != nullptr ? prepare_operation(command, options)
                                      : command.prepare(options);
}

}  // namespace

Parsed parse(const Subcommand& command, std::vector<std::string> words) {
  // Look for --json before parsing, so that a mistake on the command line is reported as JSON too.
  const auto own_words = std::ranges::subrange(words.begin(), std::ranges::find(words, "--"));
  const bool mentions_json =
      (command.takes & kTakesJson) != 0 && std::ranges::count(own_words, "--json") > 0;
  Options options;
  Result<Job> job = parse_into(options, command, std::move(words));
  const bool json = job ? options.json : mentions_json;
  return {std::move(job), json};
}

}  // namespace carrel::cli
