#include "model/policy/presets.h"

#include "lib/base/text.h"
#include "model/policy/credentials.h"

namespace carrel {
namespace {

constexpr std::string_view kGitPreset = "@git:";
constexpr auto kRegistryPresets = std::to_array<std::string_view>(
    {"@npm", "@pypi", "@crates", "@go", "@apt", "@conda", "@maven"});
constexpr std::string_view kAuditPath = "/-/npm/v1/security/**";

struct PresetRow {
  std::string_view preset;
  // Each list has spaces between its items.
  std::string_view hosts;
  std::string_view paths;
  std::string_view methods = "GET HEAD";
};

constexpr auto kPresetRows = std::to_array<PresetRow>({
    {"@npm", "registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com"},
    {"@npm", "registry.npmjs.org registry.yarnpkg.com", kAuditPath, "POST"},
    {"@pypi", "pypi.org files.pythonhosted.org"},
    {"@crates", "index.crates.io static.crates.io crates.io"},
    {"@go", "proxy.golang.org sum.golang.org"},
    {"@go", "storage.googleapis.com", "/proxy-golang-org-prod/**"},
    {"@apt",
     "deb.debian.org security.debian.org cdn-fastly.deb.debian.org archive.ubuntu.com "
     "*.archive.ubuntu.com security.ubuntu.com ports.ubuntu.com"},
    {"@conda", "conda.anaconda.org repo.anaconda.com"},
    {"@maven",
     "repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org "
     "services.gradle.org maven.google.com"},
    {"@maven", "dl.google.com", "/dl/android/maven2/** /android/maven2/**"},
    {"@github",
     "github.com api.github.com codeload.github.com raw.githubusercontent.com "
     "objects.githubusercontent.com release-assets.githubusercontent.com "
     "github-cloud.githubusercontent.com"},
    // A fetch is a POST. So is asking where the files of Git LFS are.
    {"@github", "github.com", "/*/*/git-upload-pack /*/*/info/lfs/objects/batch", "POST"},
});

// Returns the repository's URL, without a final ".git".
Result<std::string> parse_repository(std::string_view text) {
  Result<ServerUrl> url =
      parse_server_url(text.contains("://") ? std::string(text) : concat("https://", text));
  if (url && url->prefix.ends_with(".git")) url->prefix.resize(url->prefix.size() - 4);
  const Result<HostRule> host =
      url && !text.contains('@') ? parse_host_rule(url->host) : fail(Code::invalid_request, "");
  // The error does not quote the text, which may hold a password.
  if (!host || host->is_pattern() || url->prefix.empty() ||
      url->prefix.find_first_of("*?#%") != std::string::npos || !parse_path_glob(url->prefix))
    return fail(Code::invalid_request,
                "@git: must be followed by one repository's address for HTTPS, with no login",
                "for example: @git:github.com/me/app");
  return concat(url->tls ? "https://" : "http://",
                url->port == usual_port(url->tls) && !host->host.contains(':')
                    ? host->host
                    : Address{host->host, url->port}.text(),
                url->prefix);
}

void add_repository(Network& network, const std::string& name) {
  const std::string address = name.substr(kGitPreset.size());
  const ServerUrl url = parse_server_url(address).value_or(ServerUrl());
  RequestPattern requests;
  for (const char* ending : {"", ".git"}) {
    for (const char* path : {"/info/refs", "/git-upload-pack", "/git-receive-pack", "/info/lfs/**"})
      requests.paths.push_back(parse_path_glob(concat(url.prefix, ending, path)).value_or("/"));
  }
  const HostRule host{url.host, url.port};
  network.add_rule({host, requests, false, name});
  network.inject.push_back({.host = host,
                            .header = "Authorization",
                            .requests = requests,
                            .preset = name,
                            .git_url = address,
                            .needs_tls = url.tls});
}

}  // namespace

std::vector<std::string> words_of(std::string_view list, std::string_view spaces) {
  std::string text(list);
  std::ranges::replace_if(text, [&](char letter) { return spaces.contains(letter); }, ' ');
  const std::vector<std::string_view> words = split(text, ' ');
  return {words.begin(), words.end()};
}

std::optional<std::string> with_path_token(std::string_view target, std::string_view real_path) {
  const std::vector<std::string_view> tokens = tokens_in_path(real_path);
  bool lacks_token = false;
  for (const std::string_view real : split(real_path, '/')) {
    if (!target.starts_with('/')) return std::nullopt;
    const std::string_view part = target.substr(1, target.find_first_of("/?", 1) - 1);
    const std::string given = percent_decoded(part);
    // The mirror's own links come with their token masked, and micromamba masks it by itself.
    const bool stands_in = std::ranges::count(tokens, real) > 0 &&
                           (given == kWithheldToken ||
                            (!given.empty() && given.find_first_not_of('*') == std::string::npos));
    if (!stands_in && given != percent_decoded(real)) return std::nullopt;
    lacks_token = lacks_token || stands_in;
    target.remove_prefix(1 + part.size());
  }
  return lacks_token ? std::optional(concat(real_path, target)) : std::nullopt;
}

Result<std::string> parse_preset(std::string_view text) {
  std::string name = lower_case(trim(text));
  if (name.starts_with(kGitPreset)) {
    CARREL_TRY(const std::string url, parse_repository(trim(text).substr(kGitPreset.size())));
    return concat(kGitPreset, url);
  }
  std::vector<std::string_view> names(kRegistryPresets.begin(), kRegistryPresets.end());
  names.insert(names.end(), {"@packages", "@github", kSshAgentPreset});
  if (std::ranges::count(names, name) > 0) return name;
  std::string meant = name;
  for (const auto& [tool, preset] : {std::pair{"@cargo", "@crates"},
                                     {"@yarn", "@npm"},
                                     {"@uv", "@pypi"},
                                     {"@gradle", "@maven"}}) {
    if (name == tool) meant = preset;
  }
  return fail(
      Code::invalid_request, concat("there is no preset ", quote(text)),
      concat(meant != name ? concat("did you mean ", quote(meant), "? ") : suggestion(name, names),
             "use ", join(names, ", "), " or @git:HOST/REPOSITORY, each by itself"));
}

void add_preset(Network& network, const std::string& name) {
  if (name == "@packages") {
    for (const std::string_view each : kRegistryPresets) add_preset(network, std::string(each));
    return;
  }
  if (std::ranges::count(network.presets, name) > 0) return;
  network.presets.push_back(name);
  if (name.starts_with(kGitPreset)) add_repository(network, name);
  for (const PresetRow& row : kPresetRows) {
    for (const std::string& host : words_of(row.preset == name ? row.hosts : ""))
      network.add_rule({{host}, {words_of(row.methods), words_of(row.paths)}, false, name});
  }
}

void add_mirror(Network& network, const Mirror& mirror) {
  const ServerUrl url = parse_server_url(mirror.url).value_or(ServerUrl());
  network.mirrors.push_back(mirror);
  if (is_public_registry(mirror.preset, url.host)) return;
  const HostRule host{url.host, url.port};
  // Its files may lie anywhere on its host.
  network.add_rule({host, downloads_under(""), false, mirror.preset});
  if (mirror.preset == "@npm")
    network.add_rule({host, npm_audits_under(url.prefix), false, mirror.preset});
}

bool is_public_registry(std::string_view preset, std::string_view host) {
  return std::ranges::any_of(kPresetRows, [&](const PresetRow& row) {
    return row.preset == preset &&
           std::ranges::any_of(words_of(row.hosts), [&](const std::string& each) {
             return HostRule{each}.covers_host(host);
           });
  });
}

std::optional<std::string> registry_preset_of(std::string_view host) {
  for (const PresetRow& row : kPresetRows) {
    if (row.paths.empty() && row.preset != "@github" &&
        std::ranges::count(words_of(row.hosts), host) > 0)
      return std::string(row.preset);
  }
  return std::nullopt;
}

RequestPattern npm_audits_under(std::string_view path) {
  return {{"POST"}, {parse_path_glob(concat(path, kAuditPath)).value_or("/")}};
}

RequestPattern downloads_under(std::string_view path) {
  RequestPattern pattern{{"GET", "HEAD"}};
  if (!path.empty()) pattern.paths.push_back(parse_path_glob(concat(path, "/**")).value_or("/"));
  return pattern;
}

}  // namespace carrel
