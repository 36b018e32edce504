#include "model/config/daemon_settings.h"

#include <set>
#include "lib/address/ip_address.h"
#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/environment/environment.h"
#include "model/policy/authority.h"

namespace carrel {
namespace {

constexpr uint64_t kMostSandboxes = 1'000'000;

Result<uint64_t> whole_number(std::string_view setting, std::string_view text, uint64_t least,
                              uint64_t most) {
  const auto value = parse_unsigned(trim(text));
  if (value && *value >= least && *value <= most) return *value;
  return fail(Code::invalid_request, concat(setting, " is ", quote(text)),
              concat("give a whole number from ", least, " to ", most));
}

// `text` is a default quota, quotas for named tenants, or both: "10", or "10,acme=50".
Result<> read_quotas(std::string_view text, Capacity& capacity) {
  const std::string setting = concat("a quota in ", kTenantQuotaVariable, " (or --tenant-quota)");
  for (const std::string_view quota : split(text, ',')) {
    const size_t equals = quota.find('=');
    CARREL_TRY(const uint64_t most,
               whole_number(setting, quota.substr(equals + 1), 1, kMostSandboxes));
    if (equals == std::string_view::npos) {
      capacity.for_each_tenant = most;
      continue;
    }
    const std::string tenant(trim(quota.substr(0, equals)));
    CARREL_CHECK(check_tenant(tenant));
    capacity.for_named_tenants[tenant] = most;
  }
  return {};
}

Result<> read_clustering(const VariableLookup& lookup, DaemonSettings& settings) {
  using namespace std::chrono_literals;
  settings.database = lookup(kDatabaseVariable).value_or("");
  settings.bucket = lookup(kBucketVariable).value_or("");
  settings.secret_key = lookup(kSecretKeyVariable).value_or("");
  settings.node_name = lookup(kNodeNameVariable).value_or("");
  const auto is_given = [&](const char* name) { return lookup(name).has_value(); };
  if (settings.database.empty() &&
      std::ranges::any_of(
          std::array{kDatabaseVariable, kBucketVariable, kNodeAddressVariable, kLeaseVariable},
          is_given))
    return fail(Code::invalid_request, "the database's URL is empty or missing",
                "--bucket, --lease and --node-address are for a cluster; give --database "
                "postgres://USER@HOST/NAME");
  while (settings.bucket.ends_with('/')) settings.bucket.pop_back();
  // The error does not quote the URL, because it may contain a login.
  if (is_given(kBucketVariable) && !parse_server_url(settings.bucket))
    return fail(Code::invalid_request,
                "--bucket is no http or https URL, or has a login or a query",
                "write https://HOST/BUCKET[/PREFIX], and put the credentials in AWS_ACCESS_KEY_ID "
                "and AWS_SECRET_ACCESS_KEY");
  if (is_given(kNodeNameVariable) && !is_plain_name(settings.node_name))
    return fail(Code::invalid_request, concat("--node is ", quote(settings.node_name)),
                std::string(kPlainNameRule));
  if (const auto address = lookup(kNodeAddressVariable)) {
    CARREL_TRY(settings.node_address, parse_listen_address(*address));
    if (settings.node_address->host == "0.0.0.0" || settings.node_address->host == "::")
      return fail(Code::invalid_request, concat("--node-address is ", quote(*address)),
                  "give the one address at which other nodes reach this machine");
  }
  if (const auto lease = lookup(kLeaseVariable)) {
    CARREL_TRY(settings.lease, parse_duration(*lease));
  }
  if (settings.lease >= 1s && settings.lease <= 10min) return {};
  return fail(Code::invalid_request, concat("--lease is ", format_duration(settings.lease)),
              "give from 1s to 10m");
}

Result<> read_serving(const VariableLookup& lookup, DaemonSettings& settings) {
  if (const auto address = lookup(kListenVariable)) {
    CARREL_TRY(settings.listen, parse_listen_address(*address));
  }
  settings.tls_certificate = lookup(kTlsCertificateVariable).value_or("");
  settings.tls_key = lookup(kTlsKeyVariable).value_or("");
  if (settings.tls_certificate.empty() != settings.tls_key.empty() ||
      (!settings.tls_key.empty() && !settings.listen)) {
    return fail(Code::invalid_request, "TLS needs all of --listen, --tls-cert and --tls-key",
                "add what is missing; both files are PEM");
  }
  if (settings.listen && settings.tls_key.empty() && !is_loopback(settings.listen->host) &&
      !lookup(kInsecureVariable)) {
    return fail(
        Code::invalid_request,
        concat("on ", settings.listen->text(), ", tokens would cross the network as plain text"),
        "give --tls-cert and --tls-key, listen on 127.0.0.1, or give --insecure if a proxy adds "
        "TLS");
  }
  if (const auto domain = lookup(kDomainVariable)) {
    const auto url = parse_server_url("http://" + *domain);
    if (!url || domain->contains('/') || IpAddress::parse(url->host) || !settings.listen) {
      return fail(Code::invalid_request, concat("--domain is ", quote(*domain)),
                  "give it with --listen, as NAME or NAME:PORT, where *.NAME leads to this server");
    }
    settings.domain = lower_case(*domain);
  }
  if (const auto grace = lookup(kGraceVariable)) {
    CARREL_TRY(settings.grace,
               *grace == "0" ? std::chrono::milliseconds(0) : parse_duration(*grace));
  }
  return {};
}

}  // namespace

size_t Capacity::for_tenant(const std::string& tenant) const {
  const auto found = for_named_tenants.find(tenant);
  return found != for_named_tenants.end() ? found->second : for_each_tenant;
}

Result<DaemonSettings> read_daemon_settings(const VariableLookup& lookup) {
  const auto number = [&](const char* name, std::string_view flag, uint64_t least, uint64_t most,
                          uint64_t otherwise) -> Result<uint64_t> {
    const std::optional<std::string> text = lookup(name);
    return text ? whole_number(concat(name, flag), *text, least, most) : otherwise;
  };
  DaemonSettings settings;
  CARREL_TRY(settings.pool_size, number(kPoolVariable, " (or --pool)", 0, 256, settings.pool_size));
  CARREL_TRY(settings.capacity.in_all,
             number(kMaxSandboxesVariable, " (or --max-sandboxes)", 1, kMostSandboxes, 0));
  CARREL_CHECK(read_quotas(lookup(kTenantQuotaVariable).value_or(""), settings.capacity));
  CARREL_TRY(const uint64_t pass, number(kPassDescriptorsVariable, "", 0, 1, 1));
  settings.pass_descriptors = pass == 1;
  const std::string format = lookup(kLogFormatVariable).value_or("text");
  if (format != "text" && format != "json") {
    return fail(Code::invalid_request,
                concat(kLogFormatVariable, " (or --log-format) is ", quote(format)),
                "use text or json");
  }
  settings.json_logs = format == "json";
  CARREL_CHECK(read_serving(lookup, settings));
  CARREL_CHECK(read_clustering(lookup, settings));
  return settings;
}

std::unexpected<Error> not_listening() {
  return fail(Code::conflict,
              "no server is listening on a port, so the SDKs would have nowhere to go",
              "start one with `carrel serve --listen 127.0.0.1:8080`, or set CARREL_URL");
}

std::vector<std::string> download_variables() {
  std::vector<const char*> names(kNetworkVariables.begin(), kNetworkVariables.end());
  names.insert(names.end(), {kNpmMirrorVariables[0], kNpmMirrorVariables[1], kCondaMirrorVariable});
  return environment_variables(names);
}

std::vector<std::string> provider_variables() {
  std::vector<const char*> names(kHostVariables.begin(), kHostVariables.end());
  names.insert(names.end(), kProviderVariables.begin(), kProviderVariables.end());
  names.insert(names.end(), kEngineVariables.begin(), kEngineVariables.end());
  names.insert(names.end(), kNetworkVariables.begin(), kNetworkVariables.end());
  return environment_variables(names);
}

}  // namespace carrel
