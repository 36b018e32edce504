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

struct DaemonSettings {
  size_t pool_size = 2;
  Capacity capacity;
  bool pass_descriptors = true;
  bool json_logs = false;
  std::optional<Address> listen;
  // Both or neither.
  std::string tls_certificate;
  std::string tls_key;
  // NAME[:PORT], beneath which each port of an E2B sandbox has a host name.
  std::string domain;
  // How long a stopping daemon waits for HTTP requests that are under way.
  std::chrono::milliseconds grace = std::chrono::seconds(10);

  // PostgreSQL's URL. The rest are for a cluster's node.
  std::string database;
  std::string bucket;
  std::string secret_key;
  std::string node_name;
  std::optional<Address> node_address;
  std::chrono::milliseconds lease = std::chrono::seconds(15);
};

// The CLI passes settings to the daemon as variables.
inline constexpr const char* kPoolVariable = "CARREL_POOL";
inline constexpr const char* kMaxSandboxesVariable = "CARREL_MAX_SANDBOXES";
inline constexpr const char* kTenantQuotaVariable = "CARREL_TENANT_QUOTA";
inline constexpr const char* kPassDescriptorsVariable = "CARREL_PASS_DESCRIPTORS";
inline constexpr const char* kLogFormatVariable = "CARREL_LOG_FORMAT";
inline constexpr std::array kDaemonVariables{kPoolVariable, kMaxSandboxesVariable,
                                             kTenantQuotaVariable, kPassDescriptorsVariable,
                                             kLogFormatVariable};
// These come only from the flags of `serve`, so that no stray variable opens a port.
inline constexpr const char* kListenVariable = "CARREL_SERVE_LISTEN";
inline constexpr const char* kTlsCertificateVariable = "CARREL_SERVE_TLS_CERT";
inline constexpr const char* kTlsKeyVariable = "CARREL_SERVE_TLS_KEY";
inline constexpr const char* kGraceVariable = "CARREL_SERVE_GRACE";
inline constexpr const char* kDomainVariable = "CARREL_SERVE_DOMAIN";
inline constexpr const char* kBucketVariable = "CARREL_SERVE_BUCKET";
inline constexpr const char* kSecretKeyVariable = "CARREL_SERVE_SECRET_KEY";
inline constexpr const char* kNodeNameVariable = "CARREL_SERVE_NODE";
inline constexpr const char* kNodeAddressVariable = "CARREL_SERVE_NODE_ADDRESS";
inline constexpr const char* kLeaseVariable = "CARREL_SERVE_LEASE";
// `serve` and `migrate` also take this one from their caller, so that no password need be on a
// command line. With it, they pass on the next two lists.
inline constexpr const char* kDatabaseVariable = "CARREL_DATABASE";
inline constexpr std::array kPostgresVariables{"PGPASSWORD",    "PGPASSFILE", "PGSSLMODE",
                                               "PGSSLROOTCERT", "PGSSLCERT",  "PGSSLKEY"};
inline constexpr std::array kBucketVariables{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
                                             "AWS_SESSION_TOKEN", "AWS_REGION"};
// What an MCP server on the host needs to find its programs and its files.
inline constexpr std::array kHostVariables{"PATH", "HOME", "LANG"};

// What ssh needs besides to find its keys, and a provider's commands their engine or cluster.
inline constexpr std::array kProviderVariables{"SSH_AUTH_SOCK", "DOCKER_CONFIG", "XDG_RUNTIME_DIR"};
inline constexpr std::array kEngineVariables{"DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST",
                                             "KUBECONFIG"};
// What tells a program how to reach other hosts, and whom to trust.
inline constexpr std::array kNetworkVariables{
    "HTTPS_PROXY", "https_proxy", "http_proxy", "HTTP_PROXY",    "all_proxy",
    "ALL_PROXY",   "NO_PROXY",    "no_proxy",   "SSL_CERT_FILE", "SSL_CERT_DIR"};

// Where `harness install` finds its packages, if not at their public homes.
inline constexpr std::array kNpmMirrorVariables{"NPM_CONFIG_REGISTRY", "npm_config_registry"};
inline constexpr const char* kCondaMirrorVariable = "CARREL_CONDA_FORGE";
// Of those and the network's, NAME=VALUE for each that is set here.
std::vector<std::string> download_variables();
// The same for all that a provider's programs get.
std::vector<std::string> provider_variables();

std::unexpected<Error> not_listening();

using VariableLookup = std::function<std::optional<std::string>(const char*)>;
Result<DaemonSettings> read_daemon_settings(const VariableLookup& lookup);

}  // namespace carrel
