#include "programs/content/changes/differences.h"

#include <fcntl.h>

#include <ranges>
#include <set>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/changes/sensitive.h"
#include "model/plan/machine.h"
#include "overlays/masks.h"

namespace carrel::changes {
namespace {

using overlays::child_path;
using overlays::Entry;
using overlays::look;
using overlays::Overlay;

// Leaves room for the mount's own path within the kernel's limit.
constexpr size_t kLongestPath = 3072;

// A folder's set-group-id bit is inherited, and says nothing of what the sandbox did.
uint32_t compared_mode(const Entry& entry) {
  return entry.is_folder() ? entry.mode & ~06000U : entry.mode;
}

class Comparer {
 public:
  Comparer(MountChanges& mount, std::span<const std::string> hidden)
      : mount_(mount),
        overlay_(mount.overlay),
        hidden_(hidden),
        masks_(overlays::masked_paths(overlay_)) {}

  Result<> run() {
    CARREL_CHECK(visit(overlay_.written(""), ""));
    for (const auto& [path, base] : overlay_.bases()) {
      if (!seen_.contains(path)) compare(path, {});
    }
    std::vector<Difference>& all = mount_.differences;
    std::ranges::stable_sort(all, {}, &Difference::path);
    std::set<std::string> with_changes;
    for (const Difference& each : all) {
      for (std::string folder = overlays::folder_of(each.path);
           each.is_change && with_changes.insert(folder).second;)
        folder = overlays::folder_of(folder);
    }
    for (Difference& each : all)
      each.is_listed = each.is_change && (!each.is_folder() || !with_changes.contains(each.path) ||
                                          (each.base.is_folder() && each.ours.is_folder()));
    return {};
  }

 private:
  Result<> visit(const overlays::MergedFolder& folder, const std::string& prefix) {
    // A running sandbox may have removed the folder since it was seen.
    if (!folder) return {};
    CARREL_TRY(const auto names, folder.names());
    for (const std::string& name : names) {
      const std::string path = child_path(prefix, name);
      if (path.size() > kLongestPath)
        return fail(Code::too_large,
                    concat("the sandbox has made a path of over ", kLongestPath, " bytes in ",
                           quote(path.substr(0, path.find('/')))),
                    "remove it with `carrel exec`, or drop all changes with `carrel discard`");
      const Entry ours = folder.look(name);
      if (is_git_name(name)) mount_.git_entries.push_back(path);
      if (is_git_name(name) || !ours.exists() || ours.is_whiteout()) continue;
      seen_.insert(path);
      compare(path, ours);
      if (ours.is_folder()) CARREL_CHECK(visit(folder.enter(name), path));
    }
    return {};
  }

  // Whether the entry at `path` of `layer` is like `other`, whose content is at `place`.
  static bool is_like(const Entry& entry, int layer, const std::string& path, const Entry& other,
                      const std::optional<std::pair<int, std::string>>& place) {
    if (compared_mode(entry) != compared_mode(other)) return false;
    return !entry.has_content() ||
           (entry.size == other.size && place &&
            overlays::has_same_bytes(layer, path, place->first, place->second));
  }

  void compare(const std::string& path, const Entry& ours) {
    const std::string& target = overlay_.mount().target;
    if (std::ranges::any_of(hidden_, [&](const std::string& each) {
          return is_within(concat(target, "/", path), each);
        }))
      return;
    // The sandbox never saw that file, so it can have meant neither to replace nor to delete it.
    if (masks_.contains(path) && look(overlay_.host(), path).exists()) {
      if (ours.exists()) mount_.over_hidden.push_back(path);
      return;
    }
    const overlays::Base base = overlay_.base_of(path);
    Difference found{path, base.entry, ours, look(overlay_.host(), path)};
    const auto kept = overlay_.find_base(path);
    // Only a path that the host has, or had, is compared by content.
    const int layer = kept || found.theirs.exists() ? overlay_.written_layer(path) : -1;
    found.is_change = !is_like(ours, layer, path, found.theirs, std::pair(overlay_.host(), path)) &&
                      (found.base == found.theirs || !is_like(ours, layer, path, found.base, kept));
    found.is_contested =
        !base.is_known || (found.base != found.theirs &&
                           !is_like(found.theirs, overlay_.host(), path, found.base, kept));
    if (!found.is_change || !ours.exists() || !found.base.exists() ||
        ours.is_folder() == found.base.is_folder())
      return mount_.differences.push_back(std::move(found));
    Difference deletion = found;
    deletion.ours = {};
    deletion.is_change = found.theirs.exists();
    found.base = {};
    found.is_contested = found.is_contested && found.theirs.exists();
    mount_.differences.insert(mount_.differences.end(), {std::move(deletion), std::move(found)});
  }

  MountChanges& mount_;
  const Overlay& overlay_;
  std::span<const std::string> hidden_;
  std::set<std::string> masks_;
  std::set<std::string> seen_;
};

// The folder of hooks that the host's git is set to use, if that lies in the source.
std::string hooks_folder(const std::string& source) {
  const std::optional<git::Location> location = git::repository_around(source);
  if (!location) return "";
  const auto config = git::make<git::Config>("", ::git_config_open_ondisk,
                                             (location->common_folder + "/config").c_str());
  std::string hooks = location->common_folder + "/hooks";
  for (const git::Setting& each :
       config ? git::settings_of(config->get()) : std::vector<git::Setting>()) {
    if (each.key == "core.hookspath") hooks = resolve_against(location->work_tree, each.value);
  }
  hooks = plain_path(absolute_path(hooks).value_or(hooks));
  return is_within(hooks, source) ? path_within(hooks, source) : "";
}

// Git takes any folder with these files for a repository, and follows its settings.
bool could_make_git_folder(const Overlay& overlay, const std::string& path) {
  const std::string name = lower_case(name_of(path));
  const auto has = [&](const char* other) {
    return overlay.layer_of(child_path(overlays::folder_of(path), other)) >= 0;
  };
  return name == "head" ? has("config") || has("commondir")
                        : (name == "config" || name == "commondir") && has("HEAD");
}

bool is_sensitive_itself(const MountChanges& mount, const Difference& each) {
  const Entry& ours = each.ours;
  if (ours.is_link() && leads_out(each.path, read_ours(mount, each, PATH_MAX).value_or("/")))
    return true;
  if (ours.is_file() && (ours.mode & 06000U) != 0) return true;
  return ours.exists() &&
         (ours.has_content() ? could_make_git_folder(mount.overlay, each.path) : !ours.is_folder());
}

Result<std::string> as_path_of(const MountChanges& mount, const std::string& given) {
  const OverlayMount& place = mount.overlay.mount();
  const std::string path = plain_path(resolve_against(place.target, given));
  if (is_within(path, place.target)) return path_within(path, place.target);
  if (given.starts_with('/') && is_within(path, place.source))
    return path_within(path, place.source);
  return fail(Code::not_found, "");
}

bool is_at_or_beneath(const std::string& path, const std::string& folder) {
  return folder.empty() || is_within(path, folder);
}

}  // namespace

Change MountChanges::change_of(const Difference& difference) const {
  return {.mount = overlay.mount().target,
          .path = concat(difference.path, difference.is_folder() ? "/" : ""),
          .kind = !difference.ours.exists()  ? Change::Kind::deleted
                  : difference.base.exists() ? Change::Kind::modified
                                             : Change::Kind::added,
          .is_ignored = difference.ignored_part.has_value(),
          .is_sensitive = difference.sensitive_part.has_value()};
}

Result<MountChanges> find_differences(Overlay overlay, std::span<const std::string> hidden) {
  MountChanges mount{std::move(overlay)};
  const Result<> recorded = mount.overlay.record_bases();
  // The user must be able to see and to drop changes on a full disk.
  if (!recorded && !is_out_of_space(recorded.error())) return std::unexpected(recorded.error());
  CARREL_CHECK(Comparer(mount, hidden).run());
  return mount;
}

Result<> classify(MountChanges& mount, const wire::ChangesCall& call, const std::string& scratch,
                  git::IgnoreRules::IndexReader read_own_index) {
  if (std::ranges::none_of(mount.differences, &Difference::is_change)) return {};
  const std::string& source = mount.overlay.mount().source;
  const std::string hooks = hooks_folder(source);
  git::IgnoreRules rules(mount.overlay, scratch, std::move(read_own_index));
  std::map<uint64_t, size_t> names_of_file;
  for (const Difference& each : mount.differences)
    names_of_file[each.ours.inode] += each.ours.is_file() ? 1 : 0;
  for (Difference& each : mount.differences) {
    each.is_hard_link = each.ours.is_file() && names_of_file[each.ours.inode] > 1;
    if (!each.is_change && !each.is_hard_link) continue;
    CARREL_TRY(each.ignored_part, rules.ignored_part(each.path, each.is_folder()));
    if (const auto part = sensitive_part(each.path)) each.sensitive_part = *part;
    if (!hooks.empty() && is_within(each.path, hooks) && !each.sensitive_part)
      each.sensitive_part = hooks;
    if (is_sensitive_itself(mount, each) || concat(source, "/", each.path) == call.environment_file)
      each.sensitive_part = each.path;
  }
  return {};
}

Result<Selection> Selection::of(std::span<const MountChanges> mounts,
                                std::span<const std::string> paths) {
  Selection selection;
  selection.is_all_ = paths.empty();
  for (const std::string& given : paths) {
    std::vector<std::string> targets;
    for (const MountChanges& mount : mounts) {
      const Result<std::string> path = as_path_of(mount, given);
      const auto is_named = [&](const Difference& each) {
        return each.is_change && is_at_or_beneath(each.path, *path);
      };
      if (given.empty() || !path || std::ranges::none_of(mount.differences, is_named)) continue;
      selection.paths_[&mount].push_back(*path);
      targets.push_back(mount.overlay.mount().target);
    }
    if (targets.empty())
      return fail(Code::not_found, concat("there is no change at ", quote(given)),
                  "give paths from the top of the mount, as `carrel diff --stat` lists them; "
                  "nothing in .git counts as a change");
    if (targets.size() > 1 && !given.starts_with('/'))
      return fail(Code::invalid_request, concat(quote(given), " is changed in several mounts"),
                  concat("give its path in the sandbox, such as ",
                         quote(resolve_against(targets.front(), given))));
  }
  return selection;
}

std::vector<std::string> Selection::paths_in(const MountChanges& mount) const {
  return is_all_                   ? std::vector<std::string>{""}
         : paths_.contains(&mount) ? paths_.at(&mount)
                                   : std::vector<std::string>();
}

bool Selection::covers(const MountChanges& mount, const Difference& difference) const {
  return is_all_ || names(mount, difference, "");
}

bool Selection::names(const MountChanges& mount, const Difference& difference,
                      const std::optional<std::string>& part) const {
  return !part ||
         (paths_.contains(&mount) &&
          std::ranges::any_of(paths_.at(&mount), [&](const std::string& path) {
            return is_at_or_beneath(difference.path, path) && is_at_or_beneath(path, *part);
          }));
}

std::string first_names(const std::vector<std::string>& paths) {
  std::vector<std::string> named(paths.size());
  std::ranges::transform(paths, named.begin(), quote);
  return first_few(named, kMostNamed);
}

Result<std::string> read_ours(const MountChanges& mount, const Difference& difference,
                              size_t limit) {
  return overlays::read_entry(mount.overlay.written_layer(difference.path), difference.path, limit);
}

Result<std::string> read_theirs(const MountChanges& mount, const Difference& difference,
                                size_t limit) {
  return overlays::read_entry(mount.overlay.host(), difference.path, limit);
}

std::optional<std::string> read_base(const MountChanges& mount, const Difference& difference,
                                     size_t limit) {
  if (difference.base_content) return difference.base_content;
  const auto kept = mount.overlay.find_base(difference.path);
  if (!kept) return std::nullopt;
  Result<std::string> content = overlays::read_entry(kept->first, kept->second, limit);
  return content ? std::optional(std::move(*content)) : std::nullopt;
}

}  // namespace carrel::changes
