#include "backends/namespaces/disks.h"

#include <sys/stat.h>

#include "backends/namespaces/usr_mirror.h"
#include "lib/async/log.h"
#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/environment/bundle.h"
#include "model/plan/layout.h"
#include "model/plan/plan.h"

namespace carrel::local {
namespace {

constexpr std::string_view kDraftPrefix = "draft-";

// Whether `path` in `layer` is empty, not counting the empty folders that bundles are mounted on
// and their parents. `path` is one of those folders, or "" for the whole layer.
bool holds_nothing(const std::string& layer, const std::string& path) {
  const auto names = list_directory(layer + path);
  if (!names) return names.error().code == Code::not_found && path.empty();
  return std::ranges::all_of(*names, [&](const std::string& name) {
    const std::string inner = concat(path, "/", name);
    return (path == kBundleRoot || is_within(kBundleRoot, inner)) && holds_nothing(layer, inner);
  });
}

bool is_blank(const std::string& disk) {
  if (exists(resolve_against(disk, layout::kVolume)) ||
      exists(resolve_against(disk, layout::kReview)))
    return false;
  return std::ranges::all_of(layout::kWritableLayers, [&](auto layer) {
    return !exists(concat(disk, "/", layer, overlays::kStackSuffix)) &&
           holds_nothing(resolve_against(disk, layer), "");
  });
}

}  // namespace

std::string Disks::path(std::string_view kind, std::string_view name) const {
  return concat(folder_, "/", kind, "/", name);
}

std::string Disks::draft_path(std::string_view disk) const {
  return path(layout::kScratch, concat(kDraftPrefix, disk));
}

Result<> Disks::prepare(const HostIds& ids) {
  ids_ = ids;
  CARREL_CHECK(make_directories(folder_, 0700));
  // No other user of the host may enter this folder, because a sandbox can create set-uid files.
  // Under a root daemon, the sandbox's root needs to pass through it during setup, and does so by
  // its group.
  if (::chown(folder_.c_str(), ::geteuid(), ids.host_gid(0)) != 0 ||
      ::chmod(folder_.c_str(), ids.whole_range ? 0710 : 0700) != 0) {
    return fail_errno("set the owner and mode of", folder_);
  }
  for (const std::string_view name :
       {layout::kDisks, layout::kScratch, layout::kImages, layout::kLayers, layout::kBundles,
        layout::kSealed, layout::kGit, layout::kApplying, layout::kBuildCaches, layout::kShiftedUsr,
        layout::kNewRoot}) {
    const std::string inner = resolve_against(folder_, name);
    CARREL_CHECK(make_directories(inner, 0711));
    if (::chmod(inner.c_str(), 0711) != 0) return fail_errno("set the mode of", inner);
  }
  return {};
}

void Disks::sweep(const std::set<std::string>& disks_in_use) {
  for (const std::string& name : names_in(path(layout::kScratch, ""))) {
    const std::string disk = name.starts_with(kDraftPrefix) ? name.substr(kDraftPrefix.size()) : "";
    if (disk.empty() || !disks_in_use.contains(disk)) {
      discard_scratch(name);
    } else if (::rename(draft_path(disk).c_str(), path(layout::kDisks, disk).c_str()) != 0) {
      log_error(fail_errno("move into place", draft_path(disk)).error().message);
    }
  }
  for (const std::string& name : names_in(path(layout::kDisks, ""))) {
    if (disks_in_use.contains(name) || name.starts_with(layout::kSetupPrefix)) continue;
    // Only blank disks are deleted, so that a lost or restored database costs nobody their files.
    if (name.starts_with(layout::kTemporaryPrefix) || is_blank(path(layout::kDisks, name))) {
      discard_blank(name);
    } else {
      log_error(concat("no conversation owns the files in ", path(layout::kDisks, name), "; kept"));
    }
  }
  sweep_sealed_layers(disks_in_use);
}

void Disks::sweep_images(const std::string& image_in_use) {
  for (const std::string& name : names_in(path(layout::kImages, ""))) {
    if (name == image_in_use) continue;
    // The image is renamed before it is deleted, because a half-deleted image under its own name
    // could be mistaken for a complete one.
    const std::string doomed = path(layout::kScratch, random_id());
    if (::rename(path(layout::kImages, name).c_str(), doomed.c_str()) == 0) discard(doomed);
  }
}

Task<Result<uint64_t>> Disks::inspect(std::string disk) {
  const std::string folder = path(layout::kDisks, disk);
  const auto job = [&]() -> Result<uint64_t> {
    if (exists(resolve_against(folder, layout::kRootLayer))) return 0;
    struct stat volume{};
    if (::stat(resolve_against(folder, layout::kVolume).c_str(), &volume) == 0 &&
        volume.st_size > 0)
      return volume.st_size;
    return fail(Code::not_found,
                concat("the conversation's files are missing from ", quote(folder)),
                "put them back, or start afresh with `carrel reset`");
  };
  co_return co_await quick_.run(job);
}

Task<Result<>> Disks::require_layers(const Image* image) {
  const auto is_there = [&](const std::string& layer) {
    return exists(path(layout::kLayers, layer));
  };
  const auto job = [&] {
    return std::ranges::all_of(image->layers, is_there) &&
           std::ranges::all_of(image->usr_layers, is_there);
  };
  const bool whole = co_await quick_.run(job);
  if (whole) co_return Result<>();
  co_return fail(Code::image_unavailable,
                 concat("the image ", short_digest(image->digest), " has lost a layer"),
                 "pull or import it again; conversations that are on it keep their files");
}

Task<Result<>> Disks::complete_usr(std::string host_image) {
  const Mutex::Lock lock = co_await mirroring_.lock();
  const std::string layer = resolve_against(path(layout::kImages, host_image), layout::kImageUsr);
  const auto job = [&] { return complete_usr_mirror(layer, ids_); };
  co_return co_await on_own_thread(&loop_, job);
}

Task<Result<>> Disks::make_build_caches(std::vector<BuildMount> mounts) {
  const auto job = [&]() -> Result<> {
    for (const BuildMount& mount : mounts) {
      if (mount.kind != BuildMount::Kind::cache) continue;
      const std::string cache = resolve_against(folder_, mount.folders.front());
      CARREL_CHECK(make_directories(cache, 0700));
      if (::chown(cache.c_str(), ids_.host_uid(mount.owner.uid), ids_.host_gid(mount.owner.gid)) !=
              0 ||
          ::chmod(cache.c_str(), mount.mode) != 0)
        return fail_errno("set the owner and mode of", cache);
    }
    return {};
  };
  co_return co_await quick_.run(job);
}

Task<Result<>> Disks::rename(std::string disk, std::string name) {
  const std::string folder = path(layout::kDisks, name);
  const auto job = [&]() -> Result<> {
    if (::rename(path(layout::kDisks, disk).c_str(), folder.c_str()) == 0) return {};
    return fail_errno("make", folder);
  };
  CARREL_CO_CHECK(co_await quick_.run(job));
  if (sealed_.has_uses(disk)) CARREL_CO_CHECK(co_await recount(name, folder));
  sealed_.set_uses(disk, {});
  overlays_.discard_git_folders(disk);
  co_return Result<>();
}

Task<std::vector<std::string>> Disks::list(std::string prefix) {
  const auto job = [&] {
    std::vector<std::string> names = names_in(path(layout::kDisks, ""));
    std::erase_if(names, [&](const std::string& name) { return !name.starts_with(prefix); });
    return names;
  };
  co_return co_await quick_.run(job);
}

Task<Result<>> Disks::keep_draft(std::string disk) {
  const auto job = [&]() -> Result<> {
    if (::rename(draft_path(disk).c_str(), path(layout::kDisks, disk).c_str()) == 0) return {};
    return fail_errno("move into place", draft_path(disk));
  };
  co_return co_await quick_.run(job);
}

void Disks::discard_draft(const std::string& disk) {
  discard(draft_path(disk));
  sealed_.set_uses(disk, {});
}

Task<Result<>> Disks::remove(std::string disk) {
  const std::string folder = path(layout::kDisks, disk);
  const std::string doomed = path(layout::kScratch, random_id());
  const auto job = [&]() -> Result<> {
    if (::rename(folder.c_str(), doomed.c_str()) == 0 || errno == ENOENT) return {};
    return fail_errno("remove", folder);
  };
  // A crash may have left commits that the host does not have yet.
  const wire::ChangesCall carry{.action = wire::ChangesCall::Action::carry_last};
  const Result<wire::ChangeReport> carried = co_await on_changes(disk, carry);
  if (backups_ > 0) {
    removed_during_backups_.push_back(std::move(disk));
    co_return Result<>();
  }
  CARREL_CO_CHECK(co_await quick_.run(job));
  discard(doomed);
  sealed_.set_uses(disk, {});
  // If not, the next start tries again.
  if (carried) overlays_.discard_git_folders(disk);
  co_return Result<>();
}

Task<Result<wire::ChangeReport>> Disks::on_changes(std::string disk, wire::ChangesCall call) {
  const OverlayFolders folders = OverlayStore::folders_of(disk, false);
  co_return co_await on_changes(folders, std::move(disk), std::move(call));
}

Task<Result<wire::ChangeReport>> Disks::on_changes(OverlayFolders folders, std::string disk,
                                                   wire::ChangesCall call) {
  auto report = co_await overlays_.perform(folders, disk, call);
  if (sealed_.has_uses(disk) &&
      (call.drops_changes() || call.action == wire::ChangesCall::Action::checkpoint))
    CARREL_CO_CHECK(co_await recount(disk, path(layout::kDisks, disk)));
  co_return report;
}

void Disks::discard_scratch(const std::string& sandbox) {
  discard(path(layout::kScratch, sandbox));
}

void Disks::discard_blank(const std::string& disk) { discard(path(layout::kDisks, disk)); }

void Disks::discard(std::string tree) {
  janitor_.post([tree = std::move(tree)] {
    if (auto removed = remove_tree(tree); !removed)
      log_error(concat(tree, ": ", removed.error().message));
  });
}

}  // namespace carrel::local
