#include "programs/content/changes/upper_layer.h"

#include <fcntl.h>

#include <cstdio>
#include <set>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "overlays/branch_records.h"
#include "overlays/git_files.h"
#include "overlays/stale_copies.h"
#include "programs/content/git/open_files.h"
#include "programs/content/layer_copy.h"

namespace carrel::changes {
namespace {

using overlays::Entry;
using overlays::look;
using overlays::open_folder;
using overlays::Overlay;

// Hides, one by one, the host's entries that an opaque `folder` hides as a whole.
Result<> hide_each(const Overlay& overlay, const Fd& folder, const std::string& path) {
  const Fd host = open_folder(overlay.host(), path);
  for (const std::string& name : list_directory(host.get()).value_or(std::vector<std::string>())) {
    const Entry ours = look(folder.get(), name);
    if (ours.is_folder()) CARREL_CHECK(overlays::set_opaque(open_folder(folder.get(), name), true));
    if (!ours.exists() && overlay.base_of(concat(path, "/", name)).entry.exists() &&
        !overlays::make_whiteout(folder.get(), name))
      return fail_errno("change", path);
  }
  return {};
}

// Turns a whiteout or an opaque folder into a folder through which single files can show.
Result<> make_transparent(Overlay& overlay, const std::string& path) {
  if (look(overlay.upper(), path).is_whiteout()) {
    const Fd parent = open_folder(overlay.upper(), overlays::folder_of(path));
    const Entry base = overlay.base_of(path).entry;
    struct stat owner{};
    CARREL_CHECK(remove_tree(path_of(overlay.folder(), "spare")));
    if (::fstat(parent.get(), &owner) != 0 || ::mkdirat(overlay.folder(), "spare", 0700) != 0)
      return fail_errno("change", path);
    const Fd spare = open_folder(overlay.folder(), "spare");
    CARREL_CHECK(overlays::set_opaque(spare, true));
    if (::fchown(spare.get(), owner.st_uid, owner.st_gid) != 0 ||
        ::fchmod(spare.get(), base.is_folder() ? base.mode & 07777U : 0755) != 0 ||
        ::renameat2(overlay.folder(), "spare", parent.get(), name_of(path).c_str(),
                    RENAME_EXCHANGE) != 0)
      return fail_errno("change", path);
    ::unlinkat(overlay.folder(), "spare", 0);
  }
  const Fd folder = open_folder(overlay.upper(), path);
  if (!overlays::is_opaque(folder)) return {};
  CARREL_CHECK(hide_each(overlay, folder, path));
  overlay.unlist(path);
  return overlays::set_opaque(folder, false);
}

// Does that to each folder above `path`. Returns false if a file is in the place of one.
Result<bool> make_parents_transparent(Overlay& overlay, const std::string& path) {
  std::string reached;
  const std::string parent = overlays::folder_of(path);
  for (const std::string_view name : split(parent, '/')) {
    reached = overlays::child_path(reached, name);
    const Entry ours = look(overlay.upper(), reached);
    if (!ours.exists()) break;
    if (!ours.is_folder() && !ours.is_whiteout()) return false;
    CARREL_CHECK(make_transparent(overlay, reached));
  }
  return true;
}

void tidy_folder(const Fd& upper, const Fd& host, bool is_mounted) {
  for (const std::string& name : list_directory(upper.get()).value_or(std::vector<std::string>())) {
    const Entry ours = look(upper.get(), name);
    const Entry theirs = look(host.get(), name);
    if (ours.is_whiteout() && !theirs.exists()) ::unlinkat(upper.get(), name.c_str(), 0);
    if (!ours.is_folder() || !theirs.is_folder()) continue;
    const Fd inner = open_folder(upper.get(), name);
    if (overlays::is_opaque(inner)) continue;
    tidy_folder(inner, open_folder(host.get(), name), is_mounted);
    if (!is_mounted && (ours.mode & 01777U) == (theirs.mode & 01777U))
      ::unlinkat(upper.get(), name.c_str(), AT_REMOVEDIR);
  }
}

}  // namespace

Result<> copy_sealed_layers_up(const content::Work& work, Overlay& overlay) {
  if (!overlay.has_sealed_layers()) return {};
  const std::string draft = "whole-" + random_id();
  const std::string upper(overlays::kUpper);
  CARREL_CHECK(content::copy_to_draft(work, overlay.written(""), draft, {}));
  CARREL_CHECK(sync_file_system(work.draft(draft)));
  // The copy shows the same with the sealed layers beneath it as without, so a crash is harmless.
  if (::renameat2(AT_FDCWD, work.draft(draft).c_str(), overlay.folder(), upper.c_str(),
                  RENAME_EXCHANGE) != 0)
    return fail_errno("replace the changes in", overlay.mount().target);
  CARREL_CHECK(overlays::write_stack(overlay.folder(), upper, {}));
  return overlay.reopen_layers();
}

Result<bool> drop_entry(Overlay& overlay, const std::string& path, bool is_whole) {
  CARREL_TRY(const bool is_reachable, make_parents_transparent(overlay, path));
  if (!is_reachable) return false;
  const Entry ours = look(overlay.upper(), path);
  if (ours.is_folder() && !is_whole) {
    CARREL_CHECK(make_transparent(overlay, path));
  } else if (ours.exists()) {
    const Fd folder = open_folder(overlay.upper(), overlays::folder_of(path));
    CARREL_CHECK(remove_tree(path_of(folder.get(), name_of(path))));
  }
  overlay.forget_bases(path, is_whole || !ours.is_folder());
  return true;
}

Result<> drop_applied_entry(Overlay& overlay, const std::string& path) {
  const Entry theirs = look(overlay.host(), path);
  struct stat ours{};
  if (::fstat(overlays::open_beneath(overlay.upper(), path, O_PATH).get(), &ours) == 0 &&
      ours.st_nlink > 1 && theirs.is_file() && ours.st_mode == theirs.mode &&
      overlays::has_same_bytes(overlay.upper(), path, overlay.host(), path)) {
    CARREL_CHECK(make_parents_transparent(overlay, path));
    overlay.set_base(path, theirs);
    return {};
  }
  CARREL_CHECK(drop_entry(overlay, path, false));
  return {};
}

Result<> renew_stale_copies(Overlay& overlay) {
  const std::vector<std::string> paths = stale_copies(overlay);
  for (const std::string& path : paths) {
    if (git::is_open_in_sandbox(overlay, path)) continue;
    if (!overlay.has_sealed_layers()) {
      CARREL_CHECK(drop_entry(overlay, path, true));
      continue;
    }
    const Result<std::string> content =
        overlays::read_entry(overlay.host(), path, overlays::kLargestBase);
    if (content && put_in_upper(overlay, path, *content, nullptr, look(overlay.host(), path).mode))
      overlay.forget_bases(path, false);
  }
  return paths.empty() ? Result<>() : overlay.record_bases();
}

Result<> tidy(Overlay& overlay, bool is_mounted) {
  tidy_folder(open_folder(overlay.upper(), ""), open_folder(overlay.host(), ""), is_mounted);
  CARREL_CHECK(overlay.record_bases());
  std::set<std::string> needed;
  for (const auto& [path, base] : overlay.bases()) needed.insert(content_name(base.entry));
  const Fd contents = open_folder(overlay.folder(), "contents");
  for (const std::string& name :
       list_directory(contents.get()).value_or(std::vector<std::string>())) {
    if (!needed.contains(name) && !name.starts_with(overlays::kBranchedPrefix))
      ::unlinkat(contents.get(), name.c_str(), 0);
  }
  return {};
}

}  // namespace carrel::changes
