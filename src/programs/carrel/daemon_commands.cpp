// The commands that control the daemon, and those that give others access to it.
#include <algorithm>
#include <thread>
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "programs/carrel/backup.h"
#include "programs/carrel/browser.h"
#include "programs/carrel/commands.h"
#include "programs/carrel/connection.h"
#include "programs/carrel/daemon_control.h"
#include "programs/carrel/terminal.h"

#include <fcntl.h>
#include "lib/base/quantity.h"
#include "model/config/daemon_settings.h"

namespace carrel::cli {
namespace {

Result<Job> prepare_status(const Options& options) {
  if (uses_server()) return prepare_plain<wire::StatusCall>(options);
  return [json = options.json]() -> Result<int> {
    CARREL_TRY(const Home home, Home::locate());
    CARREL_TRY(Fd socket, home.connect());
    if (socket) {
      CARREL_TRY(Call call, Call::open(std::move(socket), {wire::StatusCall{}, json}));
      return relay(call, {});
    }
    CARREL_CHECK(print(json ? concat(R"({"running":false,"pid":null,"node":)",
                                     json_string(host_name()), R"(,"home":)",
                                     json_string(home.path()), R"(,"sandboxes":0,"pool":0})", "\n")
                            : "The daemon is not running. It starts when a command needs it.\n"));
    return 0;
  };
}

Result<Job> prepare_stop(const Options& options) {
  return [json = options.json, force = options.force]() -> Result<int> {
    if (!force && !json && can_ask_user()) CARREL_CHECK(ask_about_work());
    if (uses_server()) return call_daemon({wire::StopCall{}, json})();
    CARREL_TRY(const Home home, Home::locate());
    CARREL_TRY(const bool stopped, stop_daemon(home));
    if (json) CARREL_CHECK(print(concat(R"({"stopped":)", stopped ? "true" : "false", "}\n")));
    return 0;
  };
}

std::optional<std::string> database_of(const Options& options) {
  return options.database ? options.database : environment_variable(kDatabaseVariable);
}

std::vector<std::string> credentials_for_cluster() {
  std::vector<std::string> variables = environment_variables(kPostgresVariables);
  std::ranges::move(environment_variables(kBucketVariables), std::back_inserter(variables));
  return variables;
}

Result<Job> prepare_migrate(const Options& options) {
  const std::string url = database_of(options).value_or("");
  if (url.empty())
    return fail(Code::invalid_request, "migrate needs the database's URL",
                "give --database postgres://USER@HOST/NAME");
  CARREL_CHECK(require_local("migrate"));
  return [url]() -> Result<int> {
    CARREL_TRY(const Home home, Home::locate());
    std::vector<std::string> settings = credentials_for_cluster();
    settings.push_back(concat(kDatabaseVariable, "=", url));
    CARREL_CHECK(move_to_cluster(home, settings));
    CARREL_CHECK(
        print("Moved. Start this node with `carrel serve --database URL`, and give other nodes its "
              "secret.key.\n"));
    return 0;
  };
}

Result<Job> prepare_serve(const Options& options) {
  std::map<std::string, std::string> flags;
  const auto take = [&flags](const char* name, const std::optional<std::string>& value) {
    if (value) flags[name] = *value;
  };
  take(kPoolVariable, options.pool);
  take(kMaxSandboxesVariable, options.most_sandboxes);
  take(kLogFormatVariable, options.log_format);
  take(kListenVariable, options.listen);
  take(kTlsCertificateVariable, options.certificate);
  take(kTlsKeyVariable, options.key);
  if (options.insecure) take(kInsecureVariable, "1");
  take(kGraceVariable, options.grace);
  take(kDomainVariable, options.domain);
  take(kDatabaseVariable, database_of(options));
  take(kBucketVariable, options.bucket);
  take(kNodeNameVariable, options.node);
  take(kNodeAddressVariable, options.node_address);
  take(kLeaseVariable, options.lease);
  // Make the path absolute, because the daemon changes its working directory.
  if (options.secret_key)
    take(kSecretKeyVariable,
         resolve_against(read_link(AT_FDCWD, "/proc/self/cwd").value_or("/"), *options.secret_key));
  if (!options.quotas.empty()) take(kTenantQuotaVariable, join(options.quotas, ","));
  CARREL_CHECK(read_daemon_settings([&](const char* name) -> std::optional<std::string> {
    if (flags.contains(name)) return flags[name];
    return std::ranges::count(kDaemonVariables, std::string_view(name)) > 0
               ? environment_variable(name)
               : std::nullopt;
  }));
  return [flags]() -> Result<int> {
    CARREL_TRY(const Home home, Home::locate());
    std::vector<std::string> settings =
        flags.contains(kDatabaseVariable) ? credentials_for_cluster() : std::vector<std::string>();
    for (const auto& [name, value] : flags) settings.push_back(concat(name, "=", value));
    return std::unexpected(become_daemon(home, settings));
  };
}

Result<wire::CreateTokenCall> token_asked_for(const Options& options) {
  wire::CreateTokenCall call{{options.tenant.value_or(std::string(kDefaultTenant)), options.admin,
                              options.environments, options.conversation, options.grants}};
  CARREL_CHECK(check_scope(call.scope));
  call.label = options.label.value_or("");
  if (options.expires) {
    CARREL_TRY(const auto lifetime, parse_duration(*options.expires));
    call.expires_in_ms = static_cast<uint64_t>(lifetime.count());
  }
  return call;
}

Result<Job> prepare_create_token(const Options& options) {
  CARREL_TRY(const wire::CreateTokenCall call, token_asked_for(options));
  return call_daemon({call, options.json});
}

Result<Job> prepare_e2b_variables(const Options& options) {
  CARREL_TRY(const wire::CreateTokenCall token, token_asked_for(options));
  wire::E2bVariablesCall call{token, environment_variable(wire::kUrlVariable).value_or("")};
  for (const char* name : {"NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}) {
    const std::string path = environment_variable(name).value_or("");
    call.trust.push_back({name, path.empty() ? path : absolute_path(path).value_or(path)});
  }
  if (uses_server()) return call_daemon({call, options.json});
  return [request = wire::DaemonRequest{call, options.json}]() -> Result<int> {
    CARREL_TRY(const Home home, Home::locate());
    CARREL_TRY(Fd socket, home.connect());
    // Wait briefly for the daemon: a script may have just started `carrel serve` in the background.
    for (int tries = 0; !socket && tries < 100; ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      CARREL_TRY(socket, home.connect());
    }
    if (!socket) return not_listening();
    CARREL_TRY(Call open, Call::open(std::move(socket), request));
    return relay(open, {});
  };
}

Result<Job> prepare_console(const Options& options) {
  const wire::ConsoleCall call{
      {options.tenant.value_or(std::string(kDefaultTenant)), !options.tenant},
      environment_variable(wire::kUrlVariable).value_or("")};
  CARREL_CHECK(check_scope(call.scope));
  if (options.no_open || options.json || !has_browser()) return call_daemon({call, options.json});
  return [call]() -> Result<int> {
    CARREL_TRY(Call open, Call::open({call, false}));
    std::string link;
    CARREL_TRY(const int status, relay(open, {.copy_of_output = &link}));
    if (status == 0) CARREL_CHECK(open_in_browser(trim(link)));
    return status;
  };
}

constexpr auto kDaemonCommands = std::to_array<Subcommand>({
    {"token create", "Make a token for the HTTP API, and print it once", "", 0, 0,
     kTakesToken | kTakesJson, false, prepare_create_token, R"(
Examples:
  carrel token create --admin --label 'Deploys from CI'
  carrel token create --tenant acme --environment 'support-*' --expires 90d
  carrel token create --tenant acme --conversation chat-7 --expires 1h
)"},
    {"e2b env", "Make a key for the E2B SDKs, and print the variables that lead them here", "", 0,
     0, kTakesToken | kTakesJson, false, prepare_e2b_variables,
     R"help(
The key is an ordinary token. The server must be running, with `carrel serve --listen`.
On loopback, it also sets the variables with which Node and Python trust https:// to sandboxes' ports.

Examples:
  eval "$(carrel e2b env)"
  carrel e2b env --tenant acme --environment 'support-*' --expires 90d
)help"},
    {"console", "Open the web console, already signed in", "", 0, 0, kTakesConsole | kTakesJson,
     false, prepare_console, R"(
The link works once, within two minutes. A daemon that has no port opens one on loopback.

Examples:
  carrel console
  carrel console --tenant acme --no-open
)"},
    {"status", "Show whether the daemon runs, without starting it", "", 0, 0, kTakesJson, false,
     prepare_status, R"(
Example:
  carrel status --json
)"},
    {"stop", "Stop the daemon and every sandbox; conversations keep their files", "", 0, 0,
     kTakesForce | kTakesJson, false, prepare_stop, R"(
On a terminal, it asks before it ends a turn, a command, an agent or a job.

Example:
  carrel stop
)"},
    {"serve", "Run the daemon in the foreground", "", 0, 0, kTakesServe, false, prepare_serve, R"(
It takes over from a daemon that a command started, unless a turn, a command, an agent or a job is running.

Examples:
  carrel serve --listen 127.0.0.1:8080
  carrel serve --listen 0.0.0.0:8443 --tls-cert chain.pem --tls-key key.pem --tenant-quota 20
  systemd-run --user --scope -p Delegate=yes carrel serve    with a cgroup, for [limits]
)"},
    {"backup", "Write all conversations, images, secrets and tokens to a file", "FILE", 1, 1, 0,
     false, prepare_backup, R"(
Sandboxes go on running. The file holds the key to your secrets.

Example:
  carrel backup carrel.tar.zst
)"},
    {"restore", "Stop the daemon, and put a backup in the place of its state", "FILE", 1, 1,
     kTakesForce, false, prepare_restore, R"(
The state that it replaces is moved aside, and not deleted.

Example:
  carrel restore carrel.tar.zst
)"},
    {"migrate", "Stop the daemon, and move its SQLite database to a blank PostgreSQL one", "", 0, 0,
     kTakesDatabase, false, prepare_migrate, R"(
Example:
  carrel migrate --database postgres://carrel@db.internal/carrel
)"},
    {"doctor", "Try each kernel feature, and say how to fix what is missing", "", 0, 0, kTakesJson,
     false, prepare_plain<wire::DoctorCall>, R"(
Exits 1 if no sandbox can be made. What is only "limited" does not fail it.

Example:
  carrel doctor
)"},
});

}  // namespace

std::span<const Subcommand> daemon_commands() { return kDaemonCommands; }

}  // namespace carrel::cli
