#include "model/policy/mounts.h"

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "model/environment/sandbox_paths.h"
#include "model/plan/machine.h"
#include "model/policy/credentials.h"

namespace carrel {
namespace {

constexpr size_t kMostMounts = 64;
constexpr size_t kMostGuards = 256;

}  // namespace

std::string OverlayMount::key() const {
  // A review mount keeps its changes if the host replaces its source. What was private to one git
  // folder must not turn up in another.
  return stable_hash(concat(std::to_underlying(kind), " ", is_on_disk() ? 0 : inode, " ",
                            source.size(), " ", source, target));
}

std::string_view mode_name(MountMode mode) {
  return std::array{"ro", "rw", "review", "toolchain"}.at(std::to_underlying(mode));
}

bool has_mount(std::span<const HostMount> mounts, MountMode mode) {
  return std::ranges::count(mounts, mode, &HostMount::mode) > 0;
}

bool adds_guards(std::span<const HostMount> attached, std::span<const HostMount> declared) {
  return std::ranges::any_of(attached, [&](const HostMount& mount) {
    const auto same = std::ranges::find_if(declared, [&](const HostMount& each) {
      return each.source == mount.source && each.target == mount.target;
    });
    const auto is_new = [&](const Guard& guard) {
      return std::ranges::count(mount.guards, guard) == 0;
    };
    return same != declared.end() && std::ranges::any_of(same->guards, is_new);
  });
}

const HostMount* project_among(std::span<const HostMount> mounts) {
  const auto found = std::ranges::find(mounts, true, &HostMount::is_project);
  return found != mounts.end() ? &*found : nullptr;
}

std::vector<std::string> git_paths_kept_shut(const HostMount& mount) {
  if (mount.mode != MountMode::ro || !mount.protects_git || mount.openings.empty()) return {};
  const auto is_in_git = [](const std::string& each) {
    return is_within(plain_path(each), "/.git");
  };
  if (std::ranges::none_of(mount.openings, is_in_git)) return {".git"};
  std::vector<std::string> paths{".git/hooks", ".git/config", ".git/commondir"};
  for (const std::string& each : mount.openings) std::erase(paths, plain_path(each).substr(1));
  return paths;
}

HostMount located(HostMount mount, const MountSource& source) {
  for (const std::string& gone : source.missing) std::erase(mount.openings, gone);
  for (std::string& path : git_paths_kept_shut(mount)) mount.guards.push_back({std::move(path)});
  if (!source.is_folder) mount.guards.clear();
  mount.guards.insert(mount.guards.end(), source.guards.begin(), source.guards.end());
  mount.guards.insert(mount.guards.end(), source.git.guards.begin(), source.git.guards.end());
  mount.overlays = source.git.overlays;
  mount.refuses_set_id = (mount.mode == MountMode::rw || !mount.openings.empty()) &&
                         (source.uid == 0 || source.gid == 0) && !mount.allows_special_files;
  mount.has_mcp_config = source.has_mcp_config;
  mount.has_hard_links = source.has_hard_links;
  if (mount.is_project) mount.masks = source.git.masks;
  mount.cleaned_files = source.git.cleaned_files;
  for (const std::string& path : mount.shown) {
    std::erase(mount.guards, Guard{path, true, Guard::Origin::secret});
    std::erase(mount.masks, path);
    mount.cleaned_files.erase(resolve_against(source.path, path));
  }
  const bool is_toolchain = mount.mode == MountMode::toolchain;
  if (mount.mode == MountMode::review || (is_toolchain && source.is_folder))
    mount.overlays.insert(
        mount.overlays.begin(),
        {.kind = is_toolchain ? OverlayMount::Kind::toolchain : OverlayMount::Kind::review,
         .source = source.path,
         .target = mount.target,
         .inode = 1,
         .has_masks = !mount.masks.empty(),
         .vetted_layer = source.vetted_layer});
  for (OverlayMount& each : mount.overlays) {
    each.has_foreign_files = source.has_foreign_files;
    // The host may add a secret or a credential while the sandbox runs.
    each.has_masks = each.has_masks || each.is_reviewed() || each.kind == OverlayMount::Kind::git;
  }
  // A read-only overlay cannot lie in a folder that an approval has opened.
  std::erase_if(mount.overlays, [&](const OverlayMount& each) {
    const auto overlaps = [&](const std::string& opening) {
      const std::string path = plain_path(concat(mount.target, "/", opening));
      return is_within(each.target, path) || is_within(path, each.target);
    };
    return each.kind == OverlayMount::Kind::read_only_git &&
           std::ranges::any_of(mount.openings, overlaps);
  });
  return mount;
}

void hide_what_is_not_cleaned(HostMount& mount, const std::string& source) {
  for (const auto& [file, text] : mount.cleaned_files) {
    const auto cleans_it = [&](const OverlayMount& each) {
      return each.has_masks && is_within(file, each.source);
    };
    if (is_within(file, source) && std::ranges::none_of(mount.overlays, cleans_it))
      mount.guards.push_back({path_within(file, source), true, Guard::Origin::secret});
  }
}

OverlayMount with_masks(OverlayMount overlay, const HostMount& mount) {
  for (const std::string& path :
       overlay.target == mount.target ? mount.masks : std::vector<std::string>()) {
    // A toolchain's file that must exist is shown empty.
    const bool is_emptied = mount.mode == MountMode::toolchain && path.ends_with('=');
    overlay.masks[path.substr(0, path.size() - (is_emptied ? 1 : 0))] = is_emptied ? "\n" : "";
  }
  for (const auto& [file, text] : mount.cleaned_files) {
    if (is_within(file, overlay.source)) overlay.masks[path_within(file, overlay.source)] = text;
  }
  return overlay;
}

std::vector<std::string> folders_to_watch(const HostMount& mount, const MountSource& source) {
  std::vector<std::string> folders;
  for (const std::string& file : source.git.watched) {
    if (name_of(file) == "config.worktree") folders.push_back(parent_of(file));
  }
  if (mount.is_project)
    folders.insert(folders.end(), source.git.searched.begin(), source.git.searched.end());
  // In a review mount, a guard lies on the overlay, where the host cannot replace it.
  for (const Guard& guard : mount.mode != MountMode::review ? mount.guards : std::vector<Guard>()) {
    if (guard.origin == Guard::Origin::socket || guard.origin == Guard::Origin::secret) continue;
    for (std::string path = plain_path(guard.path); path != "/";) {
      path = parent_of(path);
      folders.push_back(plain_path(source.path + path));
    }
  }
  return folders;
}

bool may_need_guard(const HostMount& mount, std::string_view name, bool is_folder) {
  const auto is_on_its_path = [&](const Guard& guard) {
    return std::ranges::count(split(guard.path, '/'), name) > 0;
  };
  return name == "config" || name == "config.worktree" ||
         (mount.is_project && (is_folder || may_hold_secrets(name))) ||
         std::ranges::any_of(mount.guards, is_on_its_path);
}

std::string plain_path(std::string_view path) {
  std::vector<std::string_view> parts;
  for (const std::string_view part : split(path, '/')) {
    if (part == ".." && !parts.empty()) parts.pop_back();
    if (part != "." && part != "..") parts.push_back(part);
  }
  return "/" + join(parts, "/");
}

std::string path_within(std::string_view path, std::string_view folder) {
  path.remove_prefix(folder.size());
  return std::string(path.substr(path.starts_with('/') ? 1 : 0));
}

Result<std::string> parse_mount_target(std::string_view text) {
  CARREL_CHECK(check_path(text));
  if (!text.starts_with('/') || text.contains('\\')) {
    return fail(Code::invalid_request,
                concat("the target ", quote(text), " is not an absolute path"),
                "write it from the sandbox's root, such as /workspace/repo");
  }
  std::string target = plain_path(text);
  for (const std::string_view own :
       std::to_array<std::string_view>({"/proc", "/dev", "/sys", kRunFolder})) {
    if (!is_within(target, own) && !is_within(own, target)) continue;
    return fail(
        Code::invalid_request,
        concat("the target ", quote(text), " would cover, or lie in, the sandbox's own ", own),
        "choose another, such as /workspace or /mnt/data");
  }
  return target;
}

Result<std::string> parse_guarded_path(std::string_view text) {
  CARREL_CHECK(check_path(text));
  // Patterns are refused: a path that matches nothing would silently guard nothing.
  if (text.find_first_of("*?\\") != std::string_view::npos || trim(text) != text) {
    return fail(Code::invalid_request, concat(quote(text), " is not a plain path"),
                "name each file or folder, with forward slashes and no spaces at its ends; there "
                "are no patterns here");
  }
  std::string path = plain_path(text).substr(1);
  if (text.starts_with('/') || text.starts_with("~/") || path.empty() ||
      std::ranges::count(split(text, '/'), "..") > 0) {
    return fail(Code::invalid_request, concat(quote(text), " is not a path within the mount"),
                R"(write it from the top of the source, such as ".env" or "config/keys")");
  }
  return path;
}

Result<MountMode> parse_mount_mode(std::string_view text) {
  for (const MountMode mode : {MountMode::ro, MountMode::rw, MountMode::review}) {
    if (lower_case(trim(text)) == mode_name(mode)) return mode;
  }
  return fail(Code::invalid_request, concat("there is no mode ", quote(text)),
              "use ro, rw or review");
}

Result<HostMount> parse_mount_flag(std::string_view text) {
  HostMount mount;
  std::string_view rest = text;
  if (const size_t last = rest.rfind(':');
      rest.find(':') != last && !rest.substr(last).contains('/')) {
    CARREL_TRY(mount.mode, parse_mount_mode(rest.substr(last + 1)));
    rest = rest.substr(0, last);
  }
  const size_t colon = rest.rfind(':');
  if (colon == std::string_view::npos || colon == 0) {
    return fail(Code::invalid_request, concat(quote(text), " is not SOURCE:TARGET[:MODE]"),
                "for example: --mount .:/workspace:review");
  }
  mount.source = rest.substr(0, colon);
  CARREL_TRY(mount.target, parse_mount_target(rest.substr(colon + 1)));
  return mount;
}

Result<> check_mounts(std::span<const HostMount> mounts) {
  if (mounts.size() > kMostMounts)
    return fail(Code::too_large, concat("a sandbox takes at most ", kMostMounts, " mounts"),
                "mount a folder that holds several");
  for (size_t i = 0; i < mounts.size(); ++i) {
    const HostMount& one = mounts[i];
    if (one.guards.size() > kMostGuards)
      return fail(Code::too_large,
                  concat("a mount protects and hides at most ", kMostGuards, " paths"),
                  "name a folder that holds several");
    for (const HostMount& other : mounts.first(i)) {
      if (one.target == other.target)
        return fail(Code::invalid_request,
                    concat("two mounts overlap: both have the target ", quote(one.target)),
                    "choose another target; --mount adds to the environment's mounts, and replaces "
                    "none of them");
      if (!is_within(one.target, other.target) && !is_within(other.target, one.target)) continue;
      return fail(
          Code::invalid_request,
          concat("the targets ", quote(other.target), " and ", quote(one.target), " overlap"),
          "put them side by side; to make a part of a mount read-only, use its `protect`");
    }
  }
  return {};
}

}  // namespace carrel
