// CLI11's Formatter.hpp needs App.hpp first.
// clang-format off
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
// clang-format on

#include "base/text.h"
#include "cli/commands.h"

namespace carrel::cli {
namespace {

struct Flag {
  unsigned group;
  std::string_view names;
  std::string_view value;
  std::variant<bool Options::*, std::optional<std::string> Options::*,
               std::vector<std::string> Options::*>
      member;
  // Empty for an option that is known only so that it can be refused with its reason.
  std::string_view help;
};

constexpr auto kFlags = std::to_array<Flag>({
    {kTakesSandbox, "-c,--conversation", "ID", &Options::conversation,
     "Use this conversation's sandbox, made on first use"},
    {kTakesEnvironment, "-e,--environment", "FILE|NAME", &Options::environment,
     "An environment file, or a stored one's name (default: $CARREL_ENV)"},
    {kTakesSandbox, "--interactive", "", &Options::interactive,
     "Let requests for access, and calls of `ask` tools, wait in `carrel approvals`"},
    {kTakesSandbox, "--mount", "SRC:DST[:rw]", &Options::mounts,
     "Mount a folder or file, read-only unless :rw; it stays with the conversation"},
    {kTakesSandbox, "--allow", "HOST[:PORT]", &Options::allowed_hosts,
     "Allow connections to a host; it stays with the conversation"},
    {kTakesProcess, "--cwd", "PATH", &Options::directory,
     "The working directory (default: /workspace)"},
    {kTakesProcess, "--env", "NAME=VALUE", &Options::variables, "Set a variable; may be repeated"},
    {kTakesProcess, "--user", "user|root", &Options::user, "Who runs it (default: user)"},
    {kTakesExec, "--timeout", "DURATION", &Options::timeout,
     "End it, and all that it started, after this long: 30s, 1h30m"},
    {kTakesExec, "-t,--tty", "", &Options::terminal, "Give it a terminal"},
    {kTakesExec, "--fail-on-denial", "", &Options::fail_on_denial,
     "Exit 123 if the boundary denied it a host or a path"},
    {kTakesTurn, "--harness", "NAME", &Options::harness,
     "claude, codex, opencode, pi or gemini (default: the environment's)"},
    {kTakesTurn, "--model", "NAME", &Options::model,
     "The model to ask for (default: the environment's, or the harness's)"},
    {kTakesTurn, "--timeout", "DURATION", &Options::timeout,
     "End the turn, and all that it started, after this long (default: budget.time, or 1h)"},
    {kTakesTurn, "--max-tokens", "N", &Options::max_tokens,
     "End it once the model has read and written this many (default: budget.tokens, or no limit)"},
    {kTakesServe, "--pool", "N", &Options::pool,
     "Blank sandboxes to keep ready; 0 for none (default: $CARREL_POOL, or 2)"},
    {kTakesServe, "--max-sandboxes", "N", &Options::most_sandboxes,
     "The most at once; idle ones sleep to make room (default: $CARREL_MAX_SANDBOXES, or no "
     "limit)"},
    {kTakesServe, "--tenant-quota", "[TENANT=]N", &Options::quotas,
     "The same for each tenant, or for one; may be repeated (default: $CARREL_TENANT_QUOTA)"},
    {kTakesServe, "--listen", "HOST:PORT", &Options::listen,
     "Serve the HTTP API there too; port 0 picks one"},
    {kTakesServe, "--tls-cert", "FILE", &Options::certificate,
     "Serve https, with this certificate and its chain"},
    {kTakesServe, "--tls-key", "FILE", &Options::key, "The certificate's key"},
    {kTakesServe, "--domain", "NAME[:PORT]", &Options::domain,
     "E2B sandboxes' ports are PORT-ID.NAME (default: the host that the SDK called)"},
    {kTakesServe, "--grace", "DURATION", &Options::grace,
     "How long a stop waits for HTTP requests (default: 10s)"},
    {kTakesServe, "--log-format", "text|json", &Options::log_format,
     "(default: $CARREL_LOG_FORMAT, or text)"},
    {kTakesToken, "--tenant", "NAME", &Options::tenant,
     "Whose conversations it reaches (default: default)"},
    {kTakesToken, "--admin", "", &Options::admin, "It may write environments, images and tokens"},
    {kTakesToken, "-e,--environment", "GLOB", &Options::environments,
     "Environments that it may use; may be repeated (default: only `default`, or all for the "
     "tenant default)"},
    {kTakesToken, "-c,--conversation", "ID", &Options::conversation,
     "The only conversation that it may use"},
    {kTakesToken, "--grant", "GLOB", &Options::grants,
     "Tools that it may use; commands and files then need `shell`"},
    {kTakesToken, "--expires", "DURATION", &Options::expires, "Such as 1h or 90d (default: never)"},
    {kTakesConsole, "--tenant", "NAME", &Options::tenant,
     "Sign in as this tenant, and not as an admin"},
    {kTakesConsole, "--no-open", "", &Options::no_open, "Only print the link"},
    {kTakesName, "--name", "NAME", &Options::name, "For a file that has no name of its own"},
    {kTakesTag, "--tag", "TAG", &Options::tag, "The tag to make or move (default: latest)"},
    {kTakesSigning, "--key", "FILE", &Options::key,
     "An Ed25519 key as PEM (default: $CARREL_HOME/signing.pem, made on first use)"},
    {kTakesPull, "--insecure", "", &Options::insecure,
     "Allow plain HTTP to a registry that is not on loopback"},
    {kTakesImage, "--max-size", "SIZE", &Options::largest,
     "Refuse an image that unpacks to more (default: 32GiB)"},
    {kTakesImage | kTakesQuiet, "-q,--quiet", "", &Options::quiet, "Show no progress"},
    {kTakesSnapshot, "--snapshot", "NAME", &Options::snapshot,
     "Copy this snapshot, and not the files as they are now"},
    {kTakesPort, "-c,--conversation", "ID", &Options::conversation, "The same as giving ID first"},
    {kTakesServe | kTakesDatabase, "--database", "URL", &Options::database,
     "PostgreSQL, which the nodes of a cluster share (default: $CARREL_DATABASE)"},
    {kTakesServe, "--bucket", "URL", &Options::bucket,
     "An S3 bucket, so that any node can wake a conversation; one node need name it"},
    {kTakesServe, "--secret-key", "FILE", &Options::secret_key,
     "The key that seals secrets, the same on every node (default: $CARREL_HOME/secret.key)"},
    {kTakesServe, "--node", "NAME", &Options::node, "This node's name (default: the host's)"},
    {kTakesServe, "--node-address", "HOST:PORT", &Options::node_address,
     "Where other nodes reach it (default: its address towards the database, on a free port)"},
    {kTakesServe, "--lease", "DURATION", &Options::lease,
     "How long a silent node keeps its conversations (default: 15s)"},
    {kTakesCopy, "-r,-R,--recursive", "", &Options::recursive,
     "Accepted; folders are always copied whole"},
    {kTakesAudience, "--audience", "user|model", &Options::audience,
     "Only this one's (default: both)"},
    {kTakesJson, "--json", "", &Options::json, "Print JSON, for errors too"},
});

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
  CLI::Option* option = std::visit(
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
  if (help.empty()) option->group("");
}

std::unexpected<Error> bad_usage(const Subcommand& command, std::string message,
                                 std::string_view hint = {}) {
  return fail(Code::invalid_request, std::move(message),
              concat(hint, "see `carrel help ", command.name, "`"));
}

std::unexpected<Error> unknown_option(const Subcommand& command, std::string_view word) {
  std::vector<std::string_view> known{"--help"};
  for (const Flag& flag : kFlags) {
    if ((flag.group & command.takes) != 0 && !flag.help.empty())
      known.push_back(split(flag.names, ',').back());
  }
  const std::string_view name = word.substr(0, word.find('='));
  return bad_usage(command, concat(command.name, " has no option ", quote(name)),
                   suggestion(name, known));
}

const Flag* find_flag(const Subcommand& command, std::string_view word) {
  const auto* flag = std::ranges::find_if(kFlags, [&](const Flag& each) {
    return (each.group & command.takes) != 0 &&
           std::ranges::count(split(each.names, ','), word) > 0;
  });
  return flag != kFlags.end() ? flag : nullptr;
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
  for (const Flag& flag : kFlags) {
    if ((flag.group & command.takes) != 0) declare(app, flag, options);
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
    // No option holds a space, and a prompt may start as a list does.
    if (word.starts_with('-') && word != "-" && !word.starts_with("- "))
      return unknown_option(command, word);
    if (command.runs_a_program) break;
  }
  // In `carrel exec git log -- file`, it is not clear whose separator that is.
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
  return command.prepare(options);
}

}  // namespace

Parsed parse(const Subcommand& command, std::vector<std::string> words) {
  // Known before parsing, so that a mistake on the command line is reported as JSON too.
  const auto own_words = std::ranges::subrange(words.begin(), std::ranges::find(words, "--"));
  const bool mentions_json =
      (command.takes & kTakesJson) != 0 && std::ranges::count(own_words, "--json") > 0;
  Options options;
  Result<Job> job = parse_into(options, command, std::move(words));
  const bool json = job ? options.json : mentions_json;
  return {std::move(job), json};
}

}  // namespace carrel::cli
