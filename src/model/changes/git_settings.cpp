#include "model/changes/git_settings.h"

#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr auto kHarmlessKeys = std::to_array<std::string_view>({
    "user.name",
    "user.email",
    "author.name",
    "author.email",
    "committer.name",
    "committer.email",
    "core.autocrlf",
    "core.eol",
    "core.safecrlf",
    "core.quotepath",
    "core.whitespace",
    "init.defaultbranch",
    "pull.rebase",
    "pull.ff",
    "push.default",
    "push.autosetupremote",
    "push.followtags",
    "fetch.prune",
    "merge.ff",
    "merge.conflictstyle",
    "rebase.autosquash",
    "rebase.autostash",
    "diff.algorithm",
    "diff.renames",
    "branch.autosetuprebase",
});

// A path could name a repository with the sandbox's hooks, and "NAME::" runs a helper program.
bool is_network_url(std::string_view url) {
  if (url.starts_with('-') || url.contains("::") || url.contains("://-")) return false;
  for (const std::string_view scheme : {"https://", "http://", "ssh://", "git://"}) {
    if (url.starts_with(scheme)) return true;
  }
  return !url.contains("://") && url.find(':') < url.find('/');
}

}  // namespace

bool is_shared_git_setting(std::string_view key) {
  return std::ranges::count(kHarmlessKeys, key) > 0;
}

bool is_carried_git_setting(std::string_view key, std::string_view value) {
  if (has_control_character(value)) return false;
  if (is_shared_git_setting(key)) return true;
  if (std::ranges::count(key, '.') < 2) return false;
  const std::string kind = concat(key.substr(0, key.find('.')), key.substr(key.rfind('.')));
  if (kind == "remote.url" || kind == "submodule.url") return is_network_url(value);
  // Git takes the name of a remote that does not exist for a path.
  if (kind == "branch.remote")
    return value == "." ||
           (!value.starts_with('-') && value.find_first_of("/:.") == std::string_view::npos);
  constexpr auto kKinds = std::to_array<std::string_view>(
      {"branch.merge", "branch.rebase", "remote.fetch", "remote.tagopt", "submodule.active"});
  return std::ranges::count(kKinds, kind) > 0;
}

}  // namespace carrel
