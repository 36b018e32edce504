#include <set>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/changes/git_settings.h"
#include "model/policy/credentials.h"
#include "overlays/masks.h"
#include "programs/content/git/git_folder.h"

namespace carrel::git {
namespace {

constexpr std::string_view kWriteConfig = "write git's settings";

std::vector<std::string> values_of(std::span<const Setting> settings, const std::string& key) {
  std::vector<std::string> values;
  for (const Setting& each : settings) {
    if (each.key == key) values.push_back(each.value);
  }
  return values;
}

// `git init` writes these to describe the machine that it runs on.
bool describes_machine(std::string_view key) {
  constexpr auto kKeys =
      std::to_array<std::string_view>({"core.repositoryformatversion", "core.filemode", "core.bare",
                                       "core.logallrefupdates", "core.worktree"});
  return std::ranges::count(kKeys, key) > 0;
}

bool may_carry(const std::string& key, std::span<const std::string> values, bool is_on_host) {
  // The user's next push must not go somewhere else, as it would after a removal and an addition.
  if (is_on_host && (key.ends_with(".url") || (values.empty() && key.starts_with("remote."))))
    return false;
  if (values.empty()) return is_carried_git_setting(key, "origin");
  return std::ranges::all_of(
      values, [&](const std::string& value) { return is_carried_git_setting(key, value); });
}

// Whether the setting is of, or names, a remote whose URL stays in the sandbox.
bool needs_private_remote(const std::string& key, std::span<const std::string> values,
                          std::span<const Setting> ours, std::span<const Setting> theirs) {
  const bool names_remote = key.ends_with("remote") || key == "remote.pushdefault";
  if (values.empty() || (!names_remote && !key.starts_with("remote."))) return false;
  const std::string url =
      (names_remote ? "remote." + values.back() : key.substr(0, key.rfind('.'))) + ".url";
  const std::vector<std::string> urls = values_of(ours, url);
  return !urls.empty() && values_of(theirs, url).empty() && !may_carry(url, urls, false);
}

Result<> replace_values(git_config* config, const std::string& key,
                        std::span<const std::string> values) {
  const int deleted = ::git_config_delete_multivar(config, key.c_str(), ".*");
  CARREL_CHECK(check(deleted == GIT_ENOTFOUND ? 0 : deleted, kWriteConfig));
  // The pattern matches no value, so each is added.
  for (const std::string& value : values)
    CARREL_CHECK(
        check(::git_config_set_multivar(config, key.c_str(), "^\n$", value.c_str()), kWriteConfig));
  return {};
}

}  // namespace

Result<std::vector<Setting>> parse_config(const Carry& carry, std::string text) {
  // Under another name, an include is a setting like any other.
  const std::string lower = lower_case(text);
  for (size_t at = 0; (at = lower.find("[include", at)) != std::string::npos; ++at)
    text[at + 1] = 'x';
  const std::string file = concat(carry.scratch, "/", random_id());
  CARREL_CHECK(replace_file(file, text, 0600));
  CARREL_TRY(const auto config, make<Config>("read the sandbox's git settings",
                                             ::git_config_open_ondisk, file.c_str()));
  return settings_of(config.get());
}

Result<> carry_config(const GitFolder& folder) {
  const std::optional<std::string> text = folder.read_ours("config");
  if (!folder.is_written("config") || !text) return {};
  const Result<std::vector<Setting>> ours = parse_config(folder.carry(), *text);
  if (!ours) {
    folder.remark(ours.error().message);
    return {};
  }
  // The sandbox has not removed the credentials that it was never shown.
  const bool is_cleaned =
      overlays::masked_paths(folder.overlay()).contains(folder.in_overlay("config"));
  const auto as_shown = [&](const std::optional<std::string>& settings) {
    return is_cleaned ? without_credentials(settings.value_or("")) : settings.value_or("");
  };
  CARREL_TRY(const auto theirs,
             parse_config(folder.carry(), as_shown(folder.read_theirs("config"))));
  const std::string format = "core.repositoryformatversion";
  if (values_of(*ours, format).empty() && !values_of(theirs, format).empty()) {
    folder.remark("the sandbox has emptied its copy of git's settings; the host's are unchanged");
    return {};
  }
  // While the sandbox has settings of its own, it keeps its file and does not see the host's edits.
  // So each change is found against that file as it was at the last carry.
  const std::string id = stable_hash(folder.in_overlay("config"));
  std::string earlier = folder.overlay().read_mark("config-" + id);
  if (earlier.empty() && folder.overlay().base_of(folder.in_overlay("config")).is_known)
    earlier = as_shown(folder.read_base("config"));
  const auto base = parse_config(folder.carry(), earlier).value_or(std::vector<Setting>());
  const std::string kept_before = folder.overlay().read_mark("kept-" + id);
  const std::vector<std::string_view> private_keys = split(kept_before, '\n');
  std::set<std::string> keys(private_keys.begin(), private_keys.end());
  for (const auto* settings : {&*ours, &base}) {
    for (const Setting& each : *settings) keys.insert(each.key);
  }
  CARREL_TRY(const auto config, make<Config>(kWriteConfig, ::git_config_open_ondisk,
                                             folder.on_host("config").c_str()));
  std::vector<std::string> kept;
  for (const std::string& key : keys) {
    const std::vector<std::string> wanted = values_of(*ours, key);
    const std::vector<std::string> found = values_of(theirs, key);
    const bool was_private = std::ranges::count(private_keys, key) > 0;
    if ((wanted == values_of(base, key) && !was_private) || wanted == found ||
        describes_machine(key))
      continue;
    if (!may_carry(key, wanted, !found.empty()) ||
        needs_private_remote(key, wanted, *ours, theirs)) {
      kept.push_back(key);
      continue;
    }
    CARREL_CHECK(replace_values(config.get(), key, wanted));
    if (key.starts_with("remote.") && key.ends_with(".url"))
      folder.remark(concat("the sandbox set git's ", printable(key), " to ", quote(wanted.back())));
  }
  std::vector<std::string> news;
  for (const std::string& key : kept) {
    if (std::ranges::count(private_keys, key) == 0)
      news.push_back(key.starts_with("xnclude") ? "i" + key.substr(1) : key);
  }
  if (!news.empty())
    folder.remark(concat(
        "these git settings hold only in the sandbox, since the host's git must not follow them: ",
        printable(join(news, ", "))));
  CARREL_CHECK(overlays::write_own_file(folder.overlay().folder(), "kept-" + id, join(kept, "\n")));
  CARREL_CHECK(overlays::write_own_file(folder.overlay().folder(), "config-" + id,
                                        kept.empty() ? "" : *text));
  return kept.empty() ? folder.drop("config") : Result<>();
}

}  // namespace carrel::git
