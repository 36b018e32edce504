#include "model/policy/toolchains.h"

#include <algorithm>

#include "lib/base/text.h"
#include "model/environment/command.h"

namespace carrel {
namespace {

using Inclusion = Toolchain::Inclusion;

constexpr auto kToolchains = std::to_array<Toolchain>({
    {"nvm", Inclusion::when_used, "NVM_DIR", ".nvm", "versions", "node/*/etc/npmrc"},
    {"fnm", Inclusion::when_used, "FNM_DIR", ".local/share/fnm", "",
     "node-versions/*/installation/etc/npmrc"},
    {"fnm", Inclusion::when_used, "FNM_DIR", ".fnm", "", "node-versions/*/installation/etc/npmrc"},
    {"volta", Inclusion::when_used, "VOLTA_HOME", ".volta", "",
     "hooks.json tools/image/node/*/etc/npmrc"},
    {"pyenv", Inclusion::when_used, "PYENV_ROOT", ".pyenv", "",
     ".git versions/*/pip.conf versions/*/.condarc versions/*/envs/*/pip.conf"},
    {"uv", Inclusion::when_used, "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", "",
     "*/pip.conf"},
    {"cargo", Inclusion::when_used, "CARGO_HOME", ".cargo", "bin"},
    {"mise", Inclusion::when_used, "MISE_DATA_DIR", ".local/share/mise", "",
     "installs/*/*/etc/npmrc installs/*/*/pip.conf plugins/*/.git"},
    {"asdf", Inclusion::when_used, "ASDF_DATA_DIR", ".asdf", "",
     ".git installs/*/*/etc/npmrc installs/*/*/pip.conf plugins/*/.git"},
    {"sdkman", Inclusion::when_used, "SDKMAN_DIR", ".sdkman", "candidates",
     "maven/*/conf/settings.xml"},

    // A distribution's own rustup uses this folder too.
    {"rustup", Inclusion::always, "RUSTUP_HOME", ".rustup"},
    // Cargo would build everything again if these had other paths.
    {"cargo's crates", Inclusion::always, "CARGO_HOME", ".cargo", "registry"},
    {"cargo's repositories", Inclusion::always, "CARGO_HOME", ".cargo", "git",
     "checkouts/*/*/.git/config"},
    // A project's node_modules names the store.
    {"pnpm's store", Inclusion::always, "PNPM_HOME", ".local/share/pnpm", "store", "*/git+*"},

    // Its index has each URL whole, with any password or token, so a vetted copy replaces it.
    {kNpmCache, Inclusion::as_cache, "npm_config_cache", ".npm", "_cacache", "index-v5"},
    {"Corepack's cache", Inclusion::as_cache, "COREPACK_HOME", ".cache/node/corepack", "",
     "v1/*/http*"},
    // Yarn 1's cache does not come: it has each package's URL whole, in a file that Yarn needs.
    {"Yarn's global cache", Inclusion::as_cache, nullptr, ".yarn/berry/cache"},
    // The rest of pip's cache can hold the headers of requests.
    {"pip's wheels", Inclusion::as_cache, "PIP_CACHE_DIR", ".cache/pip", "wheels"},
    // What came from elsewhere than PyPI or git is recorded with any token in its URL's path.
    {"uv's cache", Inclusion::as_cache, "UV_CACHE_DIR", ".cache/uv", "", "*/index */url"},
    {"Go's modules", Inclusion::as_cache, "GOMODCACHE", "go/pkg/mod", "", "cache/vcs"},
    {kMavenRepository, Inclusion::as_cache, nullptr, ".m2/repository"},
    {"Gradle's modules", Inclusion::as_cache, "GRADLE_USER_HOME", ".gradle", "caches/modules-2",
     "*/resource-at-url.bin */module-artifact.bin"},
    {"Gradle's wrappers", Inclusion::as_cache, "GRADLE_USER_HOME", ".gradle", "wrapper"},
    {"Playwright's browsers", Inclusion::as_cache, "PLAYWRIGHT_BROWSERS_PATH",
     ".cache/ms-playwright"},

    // Each package in `pkgs` has its URL whole, in a file that conda needs.
    {kCondaToolchain, Inclusion::when_recognised, nullptr, "", "",
     ".condarc condarc condarc.d .mambarc pip.conf etc/npmrc conda-meta/state pkgs "
     "conda-meta/history= envs/*/conda-meta/history= "
     "envs/*/.condarc envs/*/pip.conf envs/*/etc/npmrc envs/*/conda-meta/state"},
    {kOptToolchain, Inclusion::when_recognised, nullptr, "", "",
     ".env .git .condarc pip.conf etc/npmrc"},
    {kVirtualenvToolchain, Inclusion::when_recognised, nullptr, "", "", "pip.conf"},
    {kFileToolchain, Inclusion::when_recognised},
    {kSettingsToolchain, Inclusion::when_recognised},
});

}  // namespace

std::span<const Toolchain> toolchains() { return kToolchains; }

HostMount toolchain_mount(std::string_view name, const std::string& source) {
  HostMount mount{source, source, MountMode::toolchain};
  mount.is_tool_settings = name == kSettingsToolchain;
  mount.is_npm_cache = name == kNpmCache;
  const auto* kind = std::ranges::find(kToolchains, name, &Toolchain::name);
  if (kind == kToolchains.end()) return mount;
  if (kind->inclusion == Inclusion::as_cache)
    mount.target = plain_path(concat(home_of(User::user), "/", kind->usual_path, "/", kind->part));
  for (const std::string_view path : split(kind->masks, ' ')) mount.masks.emplace_back(path);
  return mount;
}

}  // namespace carrel
