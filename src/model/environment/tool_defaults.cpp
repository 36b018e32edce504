#include "model/environment/tool_defaults.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"
#include "model/environment/sandbox_paths.h"

namespace carrel {
namespace {

// No variable here may change the result of a build or a test. That rules out CI, and Yarn 1's
// YARN_DISABLE_SELF_UPDATE_CHECK, which later versions of Yarn refuse as an unknown setting.
constexpr auto kNoTelemetry = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"ASTRO_TELEMETRY_DISABLED", "1"},
    // Prisma, and Terraform with HashiCorp's other tools.
    {"CHECKPOINT_DISABLE", "1"},
    {"DOTNET_CLI_TELEMETRY_OPTOUT", "1"},
    {"DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE", "true"},
    // gh, Scarf and Turborepo, among others.
    {"DO_NOT_TRACK", "1"},
    {"GH_NO_UPDATE_NOTIFIER", "1"},
    {"NEXT_TELEMETRY_DISABLED", "1"},
    // Turborepo, and every program that uses the npm package update-notifier.
    {"NO_UPDATE_NOTIFIER", "1"},
    // `npm audit` still audits. Only the audit that follows an install is left out.
    {"NPM_CONFIG_AUDIT", "false"},
    {"NPM_CONFIG_UPDATE_NOTIFIER", "false"},
    {"NUXT_TELEMETRY_DISABLED", "1"},
    {"PIP_DISABLE_PIP_VERSION_CHECK", "1"},
    // Up to version 10, pnpm reads npm's variable instead.
    {"PNPM_CONFIG_UPDATE_NOTIFIER", "false"},
    {"STORYBOOK_DISABLE_TELEMETRY", "1"},
    {"YARN_ENABLE_TELEMETRY", "0"},
});

// mypy and Ruff stop when they cannot write their cache. Both keep projects apart within one cache
// folder, so sharing it is safe.
constexpr auto kCaches = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"MYPY_CACHE_DIR", "~/.cache/mypy"},
    {"RUFF_CACHE_DIR", "~/.cache/ruff"},
});

// Cargo's target/*/.cargo-lock is not listed, because Cargo stops when that write is denied.
constexpr auto kBuiltInQuiet = std::to_array<std::string_view>({
    "**/__pycache__/**",
    "**/.pytest_cache/**",
    "**/pytest-cache-files-*",
    "**/.hypothesis/**",
    // Vitest's record of its last run.
    "**/node_modules/.vite",
    "**/node_modules/.vite/vitest/**",
    // Cargo's cache of compiler details, and the locks and the usage record in its home folder.
    "**/.rustc_info.json",
    "**/.package-cache",
    "**/.package-cache-mutate",
    "**/.global-cache",
    // For programs that a task runner, such as Turborepo, starts without the variables above.
    "checkpoint.prisma.io",
    "telemetry.astro.build",
    "telemetry.nextjs.org",
    "telemetry.nuxt.com",
    "telemetry.vercel.com",
});

}  // namespace

std::span<const std::pair<std::string_view, std::string_view>> no_telemetry_variables() {
  return kNoTelemetry;
}

std::span<const std::string_view> built_in_quiet() { return kBuiltInQuiet; }

bool is_update_check(std::string_view program, std::string_view host) {
  // npm and Next.js rename their processes. An npm that runs a script installs nothing itself.
  constexpr auto kScriptRunners =
      std::to_array<std::string_view>({"npm run ", "npm test", "npm start"});
  if (std::ranges::any_of(kScriptRunners, [&](auto start) { return program.starts_with(start); }) ||
      program.starts_with("next-server "))
    return host == "registry.npmjs.org";
  // Codex's interface fetches announcements there, and has no setting against it.
  if (program.starts_with(concat(kHarnessPrograms, "/codex/node_modules/")))
    return host == "raw.githubusercontent.com";
  return program.contains("/yarn") && host == "yarnpkg.com";
}

std::span<const std::pair<std::string_view, std::string_view>> cache_variables() { return kCaches; }

}  // namespace carrel
