#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include <vector>
#include "lib/address/address.h"
#include "lib/base/result.h"

namespace carrel {

// How many sandboxes may be live at once. Zero means no limit.
struct Capacity {
  size_t in_all = 0;
  size_t for_each_tenant = 0;
  std::map<std::string, size_t> for_named_tenants;

  size_t for_tenant(const std::string& tenant) const;
};

// The daemon's own settings, which it reads from environment variables.
struct DaemonSettings {
  size_t pool_size = 2;
  Capacity capacity;
  bool pass_descriptors = true;
  bool json_logs = false;
  // Started by a command that needed it, and not by `carrel serve`.
  bool is_on_demand = false;
  std::optional<Address> listen;
  // Paths of PEM files. Either both are set or neither is.
  std::string tls_certificate;
  std::string tls_key;
  // NAME[:PORT]. Each port of an E2B sandbox gets a host name beneath this domain.
  std::string domain;
  // How long a stopping daemon waits for HTTP requests that are under way.
  std::chrono::milliseconds grace = std::chrono::seconds(10);

  // PostgreSQL's URL. The fields after it configure this daemon as a node of a cluster.
  std::string database;
  std::string bucket;
  std::string secret_key;
  std::string node_name;
  std::optional<Address> node_address;
  std::chrono::milliseconds lease = std::chrono::seconds(15);
};

// The CLI passes settings to the daemon as environment variables.
inline constexpr const char* kPoolVariable = "CARREL_POOL";
inline constexpr const char* kMaxSandboxesVariable = "CARREL_MAX_SANDBOXES";
inline constexpr const char* kTenantQuotaVariable = "CARREL_TENANT_QUOTA";
inline constexpr const char* kPassDescriptorsVariable = "CARREL_PASS_DESCRIPTORS";
inline constexpr const char* kLogFormatVariable = "CARREL_LOG_FORMAT";
inline constexpr std::array kDaemonVariables{kPoolVariable, kMaxSandboxesVariable,
                                             kTenantQuotaVariable, kPassDescriptorsVariable,
                                             kLogFormatVariable};
// The variables below are set only from the flags of `serve`, so that a stray variable in the
// caller's environment cannot open a port.
inline constexpr const char* kListenVariable = "CARREL_SERVE_LISTEN";
inline constexpr const char* kTlsCertificateVariable = "CARREL_SERVE_TLS_CERT";
inline constexpr const char* kTlsKeyVariable = "CARREL_SERVE_TLS_KEY";
inline constexpr const char* kInsecureVariable = "CARREL_SERVE_INSECURE";
inline constexpr const char* kGraceVariable = "CARREL_SERVE_GRACE";
inline constexpr const char* kDomainVariable = "CARREL_SERVE_DOMAIN";
inline constexpr const char* kBucketVariable = "CARREL_SERVE_BUCKET";
inline constexpr const char* kSecretKeyVariable = "CARREL_SERVE_SECRET_KEY";
inline constexpr const char* kNodeNameVariable = "CARREL_SERVE_NODE";
inline constexpr const char* kNodeAddressVariable = "CARREL_SERVE_NODE_ADDRESS";
inline constexpr const char* kLeaseVariable = "CARREL_SERVE_LEASE";
// `serve` and `migrate` also take this variable from their caller's environment, so that no
// password has to be on a command line. They pass on kPostgresVariables and kBucketVariables with
// it.
inline constexpr const char* kDatabaseVariable = "CARREL_DATABASE";
inline constexpr std::array kPostgresVariables{"PGPASSWORD",    "PGPASSFILE", "PGSSLMODE",
                                               "PGSSLROOTCERT", "PGSSLCERT",  "PGSSLKEY"};
inline constexpr std::array kBucketVariables{"AWS_ACCESS_KEY_ID",
                                             "AWS_SECRET_ACCESS_KEY",
                                             "AWS_SESSION_TOKEN",
                                             "AWS_REGION",
                                             "AWS_DEFAULT_REGION",
                                             "AWS_WEB_IDENTITY_TOKEN_FILE",
                                             "AWS_ROLE_ARN",
                                             "AWS_ROLE_SESSION_NAME",
                                             "AWS_ENDPOINT_URL_STS",
                                             "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                                             "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
                                             "AWS_CONTAINER_AUTHORIZATION_TOKEN",
                                             "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"};
// The variables that an MCP server on the host needs to find its programs and its files.
inline constexpr std::array kHostVariables{"PATH", "HOME", "LANG"};

// The further variables that ssh needs to find its keys, and that a provider's commands need to
// find their container engine or cluster.
inline constexpr std::array kProviderVariables{"SSH_AUTH_SOCK", "DOCKER_CONFIG", "XDG_RUNTIME_DIR"};
inline constexpr std::array kEngineVariables{"DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST",
                                             "KUBECONFIG"};
// The variables that tell a program which proxy to use and which certificates to trust.
inline constexpr std::array kNetworkVariables{
    "HTTPS_PROXY", "https_proxy", "http_proxy", "HTTP_PROXY",    "all_proxy",
    "ALL_PROXY",   "NO_PROXY",    "no_proxy",   "SSL_CERT_FILE", "SSL_CERT_DIR"};

// The variables that point `harness install` at mirrors instead of the public package registries.
inline constexpr std::array kNpmMirrorVariables{"NPM_CONFIG_REGISTRY", "npm_config_registry"};
inline constexpr const char* kCondaMirrorVariable = "CARREL_CONDA_FORGE";
// Returns NAME=VALUE for each mirror variable and network variable that is set in this process.
std::vector<std::string> download_variables();
// Returns NAME=VALUE for each variable that is set in this process and that a provider's programs
// get: the host, provider, engine and network variables.
std::vector<std::string> provider_variables();

std::unexpected<Error> not_listening();

using VariableLookup = std::function<std::optional<std::string>(const char*)>;
Result<DaemonSettings> read_daemon_settings(const VariableLookup& lookup);

}  // namespace carrel
