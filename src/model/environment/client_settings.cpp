#include "model/environment/client_settings.h"

#include "lib/base/byte_reader.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "model/policy/presets.h"

namespace carrel {
namespace {

std::string settings_path(std::string_view name) {
  return concat(kClientSettingsFolder, "/", name);
}

// The public registries need no setting.
std::vector<Mirror> mirrors_of(const Network& network, std::string_view preset) {
  std::vector<Mirror> found;
  std::ranges::copy_if(network.mirrors, std::back_inserter(found),
                       [&](const Mirror& each) { return each.preset == preset; });
  if (std::ranges::all_of(found, [&](const Mirror& each) {
        return is_public_registry(preset, parse_server_url(each.url).value_or(ServerUrl()).host);
      }))
    found.clear();
  return found;
}

void add_python_files(std::map<std::string, std::string>& files, const Network& network) {
  std::string main;
  std::string extra;
  std::string plain;
  for (const Mirror& each : mirrors_of(network, "@pypi")) {
    (each.role.empty() ? main : extra) += " " + each.url;
    if (const Result<ServerUrl> url = parse_server_url(each.url); url && !url->tls)
      plain += " " + url->host;
    files["uv.toml"] += concat("[[index]]\nurl = ", json_string(each.url),
                               each.role.empty() ? "\ndefault = true\n" : "\n");
  }
  if (!files.contains("uv.toml")) return;
  files["pip.conf"] = concat("[global]\n", main.empty() ? "" : "index-url =", main,
                             "\nextra-index-url =", extra, "\ntrusted-host =", plain, "\n");
}

}  // namespace

std::map<std::string, std::string> client_files(const Boundary& boundary) {
  std::map<std::string, std::string> files;
  const Network& network = boundary.network;
  if (boundary.has_authority) {
    files["wgetrc"] = concat("ca_certificate = ", kTrustFile, "\n");
    files["apt.conf"] = concat("Acquire::https::CaInfo \"", kTrustFile, "\";\n");
  }
  for (const Mirror& each : mirrors_of(network, "@npm"))
    files["npmrc"] += concat(each.role, each.role.empty() ? "" : ":", "registry=", each.url, "\n");
  // Without any token, npm would tell the user to log in inside, and never send what is denied.
  for (const Injection& each : network.inject) {
    if (each.preset != "@npm" || each.header == kPathToken ||
        std::ranges::count(each.requests.methods, "GET") == 0)
      continue;
    const std::string path = each.requests.paths.empty() ? "/" : each.requests.paths.front();
    files["npmrc"] += concat(
        "//", each.host.port == usual_port(each.needs_tls) ? each.host.host : each.host.text(),
        path.substr(0, path.rfind('/') + 1), ":_authToken=", kWithheldToken, "\n");
  }
  add_python_files(files, network);
  for (const Mirror& each : mirrors_of(network, "@crates")) {
    const std::string url = json_string("sparse+" + each.url);
    files["cargo.toml"] +=
        each.role.empty()
            ? concat(
                  "[source.crates-io]\nreplace-with = "
                  "\"carrel-mirror\"\n[source.carrel-mirror]\nregistry = ",
                  url, "\n")
            : concat("[registries.", json_string(each.role), "]\nindex = ", url, "\n");
    // Cargo does not even ask a registry that wants a token, unless it has one.
    const ServerUrl place = parse_server_url(each.url).value_or(ServerUrl());
    if (!each.role.empty() && !injections_for(network, place).empty())
      files["cargo.toml"] +=
          concat("credential-provider = \"cargo:token\"\ntoken = \"", kWithheldToken, "\"\n");
  }
  for (const Mirror& each : mirrors_of(network, "@apt")) files["sources.list"] += each.role + "\n";
  if (files.contains("sources.list"))
    files["apt-on-host.conf"] = concat(files["apt.conf"], "Dir::Etc::sourcelist \"",
                                       settings_path("sources.list"), "\";\n");
  for (const Mirror& each : mirrors_of(network, "@conda")) files["condarc"] += each.role;
  for (const Mirror& each : network.mirrors) {
    if (each.preset == "@go") files["go.env"] += each.role;
  }
  std::string maven;
  for (const Mirror& each : mirrors_of(network, "@maven"))
    maven += concat("<mirror><id>carrel-", stable_hash(each.url + each.role), "</id><mirrorOf>",
                    each.role, "</mirrorOf><url>", each.url, "</url></mirror>\n");
  if (!maven.empty())
    files["maven.xml"] = concat("<settings><mirrors>\n", maven, "</mirrors></settings>\n");
  for (const KnownHost& each : network.known_hosts)
    files["known_hosts"] += concat(each.name, " ", each.type, " ", each.key, "\n");
  return files;
}

void add_client_variables(Variables& variables, const Boundary& boundary, bool is_host_image) {
  const Network& network = boundary.network;
  if (boundary.has_authority) {
    for (const char* name :
         {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE",
          "AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY", "DENO_CERT",
          "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HEX_CACERTS_PATH"})
      variables[name] = kTrustFile;
    variables["NODE_EXTRA_CA_CERTS"] = kAuthorityFile;
  }
  // Java prints this variable at each start, so it is set only where it is needed.
  if (boundary.has_authority && network.ends_tls()) {
    std::string& options = variables["JAVA_TOOL_OPTIONS"];
    options += concat(options.empty() ? "" : " ", "-Djavax.net.ssl.trustStore=", kJavaTrustFile);
  }
  const std::map<std::string, std::string> files = client_files(boundary);
  for (const auto& [file, name] : {std::pair{"wgetrc", "SYSTEM_WGETRC"},
                                   {"apt.conf", "APT_CONFIG"},
                                   {"npmrc", "NPM_CONFIG_USERCONFIG"},
                                   {"pip.conf", "PIP_CONFIG_FILE"},
                                   {"uv.toml", "UV_CONFIG_FILE"},
                                   {"condarc", "CONDARC"}}) {
    if (files.contains(file)) variables[name] = settings_path(file);
  }
  // Another image is of another release, for which the machine's sources are wrong.
  if (is_host_image && files.contains("apt-on-host.conf"))
    variables["APT_CONFIG"] = settings_path("apt-on-host.conf");
  for (const Mirror& each : mirrors_of(network, "@npm")) {
    if (each.role.empty())
      variables["YARN_NPM_REGISTRY_SERVER"] = variables["COREPACK_NPM_REGISTRY"] =
          each.url.substr(0, each.url.find_last_not_of('/') + 1);
  }
  if (const auto go = files.find("go.env"); go != files.end()) {
    for (const std::string_view line : split(go->second, '\n'))
      variables[std::string(line.substr(0, line.find('=')))] = line.substr(line.find('=') + 1);
  }
  if (std::ranges::count(network.presets, kSshAgentPreset) > 0)
    variables["SSH_AUTH_SOCK"] = kSshAgentSocket;
}

std::string link_for_client_file(std::string_view name, std::string_view home) {
  // Cargo reads the settings of each folder above a project.
  if (name == "cargo.toml") return "/.cargo/config.toml";
  if (name == "known_hosts") return "/etc/ssh/ssh_known_hosts";
  if (name == "maven.xml") return concat(home, "/.m2/settings.xml");
  // The rest have variables too, but an agent that was started before the preset was allowed lacks
  // those, and would take private names to the public registries.
  if (name == "npmrc") return concat(home, "/.npmrc");
  if (name == "go.env") return concat(home, "/.config/go/env");
  if (name == "pip.conf") return "/etc/xdg/pip/pip.conf";
  if (name == "uv.toml") return "/etc/uv/uv.toml";
  return name == "condarc" ? "/etc/conda/.condarc" : "";
}

// The format is JKS. Java takes a certificate there as PEM too, and checks the final digest only if
// it is given a password.
std::string java_trust_store(std::string_view certificates) {
  constexpr std::string_view kEnd = "-----END CERTIFICATE-----";
  constexpr uint64_t kTrustedCertificate = 2;
  const auto counted = [](std::string_view text, size_t width) {
    return concat(big_endian(text.size(), width), text);
  };
  std::string entries;
  uint64_t count = 0;
  for (size_t at = 0, end = 0;
       (at = certificates.find("-----BEGIN CERTIFICATE-----", end)) != std::string_view::npos &&
       (end = certificates.find(kEnd, at)) != std::string_view::npos;) {
    entries +=
        concat(big_endian(kTrustedCertificate, 4), counted(concat(++count), 2), big_endian(0, 8),
               counted("X.509", 2), counted(certificates.substr(at, end + kEnd.size() - at), 4));
  }
  return concat(big_endian(0xFEEDFEED, 4), big_endian(2, 4), big_endian(count, 4), entries,
                std::string(20, '\0'));
}

}  // namespace carrel
