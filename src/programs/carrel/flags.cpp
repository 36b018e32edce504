#include "programs/carrel/flags.h"

#include "lib/base/text.h"

namespace carrel::cli {
namespace {

constexpr auto kFlags = std::to_array<Flag>({
    {kTakesSandbox, "--project", "DIR", &Options::project,
     "Work in a private copy of this folder's repository, with your own tools"},
    {kTakesSandbox, "--live", "", &Options::live, "Write the project's real files, and not a copy"},
    {kTakesSandbox, "--show", "PATH", &Options::shown,
     "Let the sandbox read a hidden file of the project, such as .env; it stays with the "
     "conversation"},
    {kTakesSandbox, "-c,--conversation", "ID", &Options::conversation,
     "Use this conversation's sandbox, made on first use"},
    {kTakesEnvironment, "-e,--environment", "FILE|NAME", &Options::environment,
     "An environment file, or a stored one's name (default: $CARREL_ENV)"},
    {kTakesSandbox, "--interactive", "", &Options::interactive,
     "Let requests for access, and calls of `ask` tools, wait in `carrel approvals`"},
    {kTakesSandbox, "--mount", "SRC:DST[:MODE]", &Options::mounts,
     "Mount a folder or file: ro (default), review for a private copy, or rw; it stays with the "
     "conversation"},
    {kTakesSandbox, "--allow", "HOST[:PORT]", &Options::allowed_hosts,
     "Allow a host, or a preset: @npm, @pypi, @crates, @go, @apt, @conda, @maven, @packages, "
     "@github, @git:HOST/REPOSITORY or @ssh-agent; it stays with the conversation"},
    {kTakesSandbox, "--quiet-denial", "GLOB", &Options::quiet_denials,
     "Let denials of this host or path block nothing; it stays with the conversation"},
    {kTakesSandbox, "--mcp-config", "FILE", &Options::mcp_configs,
     "Add the servers of a .mcp.json; they stay with the conversation"},
    {kTakesProcess, "--cwd", "PATH", &Options::directory,
     "The working directory (default: the project's, the image's, or /workspace)"},
    {kTakesProcess, "--env", "NAME=VALUE", &Options::variables, "Set a variable; may be repeated"},
    {kTakesUser, "--user", "user|root", &Options::user, "Who runs it (default: user)"},
    {kTakesExec, "--timeout", "DURATION", &Options::timeout,
     "End it, and all that it started, after this long: 30s, 1h30m"},
    {kTakesExec, "-t,--tty", "", &Options::terminal, "Give it a terminal"},
    {kTakesExec, "-d,--detach", "", &Options::detach,
     "Run it as a job of the conversation, and print the job's id"},
    {kTakesExec, "--fail-on-denial", "", &Options::fail_on_denial,
     "Exit 123 if the boundary denied it a host or a path"},
    {kTakesTurn, "--harness", "NAME", &Options::harness,
     "claude, codex, opencode, pi or gemini (default: the environment's)"},
    {kTakesTurn | kTakesModel, "--model", "NAME", &Options::model,
     "The model to ask for (default: the environment's, or the harness's)"},
    {kTakesTurn, "--timeout", "DURATION", &Options::timeout,
     "End the turn, and all that it started, after this long (default: budget.time, or 1h)"},
    {kTakesTurn, "--max-tokens", "N", &Options::max_tokens,
     "End it once the model has read and written this many (default: budget.tokens, or no limit)"},
    {kTakesTurn, "--check", "COMMAND", &Options::check,
     "Run this in the sandbox afterwards; the turn completes only if it passes (default: "
     "turn.check)"},
    {kTakesTurn, "--check-retries", "N", &Options::check_retries,
     "Give a failed check's output back to the agent up to N times (default: turn.check_retries, "
     "or 0)"},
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
    {kTakesServe, "--insecure", "", &Options::insecure,
     "Allow plain HTTP beyond loopback, as behind a proxy that adds TLS"},
    {kTakesServe, "--domain", "NAME[:PORT]", &Options::domain,
     "Previews and E2B sandboxes' ports get host names beneath NAME"},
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
    {kTakesToken, "--label", "TEXT", &Options::label, "What it is for, as `token ls` will show"},
    {kTakesConsole, "--tenant", "NAME", &Options::tenant,
     "Sign in as this tenant, and not as an admin"},
    {kTakesConsole, "--no-open", "", &Options::no_open, "Only print the link"},
    {kTakesName, "--name", "NAME", &Options::name, "For a file that has no name of its own"},
    {kTakesTag, "--tag", "TAG", &Options::tag, "The tag to make or move (default: latest)"},
    {kTakesSigning, "--key", "FILE", &Options::key,
     "An Ed25519 key as PEM (default: $CARREL_HOME/signing.pem, made on first use)"},
    {kTakesBuild, "-t,--tag", "NAME", &Options::tag, "The image's name"},
    {kTakesBuild, "-f,--file", "FILE", &Options::file,
     "The Dockerfile (default: DIR/Dockerfile, or DIR/Containerfile)"},
    {kTakesBuild, "--build-arg", "NAME=VALUE", &Options::build_arguments,
     "Set an ARG; NAME alone takes your own variable; may be repeated"},
    {kTakesBuild, "--target", "STAGE", &Options::stage, "Build this stage (default: the last)"},
    {kTakesBuild, "--allow", "HOST[:PORT]", &Options::allowed_hosts,
     "Let the steps connect to a host; may be repeated"},
    {kTakesBuild, "--timeout", "DURATION", &Options::timeout,
     "End a step after this long (default: 1h)"},
    {kTakesBuild, "--no-cache", "", &Options::no_cache, "Run every step anew"},
    {kTakesOutput, "-o,--output", "FILE", &Options::file, "The same as giving FILE"},
    {kTakesPull, "--insecure", "", &Options::insecure,
     "Allow plain HTTP to a registry that is not on loopback"},
    {kTakesImage, "--max-size", "SIZE", &Options::largest,
     "Refuse an image that unpacks to more (default: 32GiB)"},
    {kTakesImage | kTakesQuiet, "-q,--quiet", "", &Options::quiet, "Show no progress"},
    {kTakesSnapshot, "--snapshot", "NAME", &Options::snapshot,
     "Copy this snapshot, and not the files as they are now"},
    {kTakesPort, "-c,--conversation", "ID", &Options::conversation, "The same as giving ID first"},
    {kTakesPort, "--all-users", "", &Options::all_users,
     "Let every user of this machine connect, and not only you"},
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
    {kTakesIds, "-q,--quiet", "", &Options::quiet, "Print only the ids, one to a line"},
    {kTakesAudience, "--audience", "user|model", &Options::audience,
     "Only this one's (default: both)"},
    {kTakesStat, "--stat", "", &Options::stat, "List the changed files, and print no patch"},
    {kTakesSuggest, "--suggest", "", &Options::suggest,
     "Print the allow list that would have sufficed"},
    {kTakesBranch, "--branch", "NAME", &Options::branch,
     "Make a branch of the commits and the changes, and leave the working tree alone"},
    {kTakesIdle, "--idle", "DURATION", &Options::idle,
     "How long it must have been idle, such as 30d"},
    {kTakesIdle, "--yes", "", &Options::yes, "Delete the files, and do not only list them"},
    {kTakesRemove, "--remove", "", &Options::remove, "Take it away again"},
    {kTakesFollow, "-f,--follow", "", &Options::follow, "Go on until the job ends"},
    {kTakesForce, "--force", "", &Options::force, "Go ahead even if work would be lost"},
    {kTakesJson, "--json", "", &Options::json, "Print JSON, for errors too"},
});

}  // namespace

const Flag& flag_named(std::string_view name) {
  return *std::ranges::find(kFlags, name,
                            [](const Flag& each) { return each.long_name().substr(2); });
}

std::vector<const Flag*> flags_of(const Subcommand& command) {
  std::vector<const Flag*> flags;
  for (const Flag& flag : kFlags) {
    if ((flag.group & command.takes) != 0) flags.push_back(&flag);
  }
  return flags;
}

const Flag* find_flag(const Subcommand& command, std::string_view word) {
  const auto* flag = std::ranges::find_if(kFlags, [&](const Flag& each) {
    return (each.group & command.takes) != 0 &&
           std::ranges::count(split(each.names, ','), word) > 0;
  });
  return flag != kFlags.end() ? flag : nullptr;
}

}  // namespace carrel::cli
