#include "model/changes/sensitive.h"

#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr auto kSensitiveNames = std::to_array<std::string_view>({
    // Shells
    ".envrc",
    ".direnv",
    ".mise.toml",
    "mise.toml",
    ".mise.local.toml",
    "mise.local.toml",
    // Editors
    ".vscode",
    ".idea",
    ".zed",
    ".helix",
    ".devcontainer",
    ".devcontainer.json",
    ".dir-locals.el",
    ".exrc",
    ".nvimrc",
    ".nvim.lua",
    ".lazy.lua",
    // Agents
    ".claude",
    ".codex",
    ".cursor",
    ".gemini",
    ".mcp.json",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
    ".pi",
    // Git's hooks
    ".githooks",
    ".husky",
    ".pre-commit-config.yaml",
    ".lefthook",
    "lefthook.yml",
    ".lefthook.yml",
    "lefthook-local.yml",
});

}  // namespace

bool is_git_name(std::string_view name) { return name.size() == 4 && lower_case(name) == ".git"; }

std::optional<std::string_view> sensitive_part(std::string_view path) {
  for (const std::string_view part : split(path, '/')) {
    const std::string name = lower_case(part);
    if (std::ranges::count(kSensitiveNames, name) > 0 || name.ends_with(".code-workspace"))
      return std::string_view(path.begin(), part.end());
  }
  return std::nullopt;
}

bool leads_out(std::string_view path, std::string_view target) {
  if (target.starts_with('/')) return true;
  auto depth = std::ranges::count(path, '/');
  bool has_descended = false;
  for (const std::string_view part : split(target, '/')) {
    // A ".." after a name may follow another link, and so end up anywhere.
    if (is_git_name(part) || (part == ".." && (has_descended || --depth < 0))) return true;
    has_descended = has_descended || (part != ".." && part != ".");
  }
  return false;
}

}  // namespace carrel
