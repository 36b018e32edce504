#include "programs/content/changes/tips.h"

#include "lib/base/text.h"
#include "overlays/git_files.h"

namespace carrel::changes {
namespace {

using overlays::child_path;

// A line of a ref's log begins with the ids before and after a change.
std::vector<std::string> logged_ids(const std::string& log) {
  std::vector<std::string> ids;
  for (const std::string_view line : split(log, '\n')) {
    if (const auto words = split(line, ' '); words.size() > 1) ids.emplace_back(words[1]);
  }
  return ids;
}

class TipFinder {
 public:
  TipFinder(const overlays::Overlay& overlay, const std::string& git_folder)
      : overlay_(overlay),
        git_folder_(git_folder),
        packed_refs_(has_written("packed-refs") ? read("packed-refs") : ""),
        packed_by_host_(overlays::parse_packed_refs(overlay.read_mark(overlays::kPackedRefsMark))) {
  }

  SandboxRefs run(const std::string& head) {
    tips_ = refs_in("refs/heads/");
    tips_["HEAD"] = head;
    for (const auto& [name, id] : tips_) ids_.insert(id);
    add("stash", read("refs/stash"));
    // The log also has the latest stash, whose ref `git gc` may have packed.
    const std::vector<std::string> stashes = logged_ids(read("logs/refs/stash"));
    for (size_t age = 0; age < stashes.size(); ++age)
      add(age == 0 ? "stash" : concat("stash-", age), stashes[stashes.size() - 1 - age]);
    add_work_in_progress("", "");
    for (const std::string& name : written_names("worktrees"))
      add_work_in_progress("worktrees/" + name, "worktree-" + name);
    for (const auto& [name, id] : refs_in("refs/notes/")) add("notes-" + name, id);
    return {std::move(tips_), refs_in("refs/tags/"), std::move(checked_out_)};
  }

 private:
  bool has_written(const std::string& path) const {
    return overlay_.look_written(child_path(git_folder_, path)).is_file();
  }

  std::string read(const std::string& path) const {
    return std::string(trim(overlay_.read_merged(child_path(git_folder_, path)).value_or("")));
  }

  std::vector<std::string> written_names(const std::string& folder) const {
    return overlay_.written(child_path(git_folder_, folder))
        .names()
        .value_or(std::vector<std::string>());
  }

  void add(std::string name, const std::string& id) {
    if (!overlays::is_object_id(id) || !ids_.insert(id).second) return;
    // A branch may have that name.
    while (!tips_.emplace(name, id).second) name += "_";
  }

  void add_loose_refs(const std::string& prefix, const std::string& name, Tips& refs) const {
    const std::string path = prefix + name;
    if (has_written(path)) refs.emplace(name, read(path));
    for (const std::string& inner : written_names(path))
      add_loose_refs(prefix, child_path(name, inner), refs);
  }

  // Git's packed-refs lists the host's refs too, which the host may have deleted since. Packing a
  // loose one leaves a whiteout.
  bool came_from_host(const std::string& name, const std::string& id) const {
    const auto seen = packed_by_host_.find(name);
    if (seen != packed_by_host_.end()) return seen->second == id;
    const std::string path = child_path(git_folder_, name);
    return name.starts_with("refs/tags/") && overlay_.look_written(path).is_whiteout() &&
           !overlays::look(overlay_.host(), path).exists();
  }

  // The refs that the sandbox has written, by their names after `prefix`.
  Tips refs_in(const std::string& prefix) const {
    Tips refs;
    for (const std::string& name : written_names(prefix)) add_loose_refs(prefix, name, refs);
    for (const auto& [name, id] : overlays::parse_packed_refs(packed_refs_)) {
      if (name.starts_with(prefix) && read(name).empty() && !came_from_host(name, id))
        refs.emplace(name.substr(prefix.size()), id);
    }
    return refs;
  }

  // A worktree's HEAD holds an id only if it is on no branch.
  void add_work_in_progress(const std::string& folder, const std::string& name) {
    if (!name.empty()) add(name, read(folder + "/HEAD"));
    for (const char* file : {"rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"})
      add(name.empty() ? "autostash" : name + "-autostash", read(child_path(folder, file)));
    for (std::string& id : logged_ids(read(child_path(folder, "logs/HEAD"))))
      checked_out_.insert(std::move(id));
  }

  const overlays::Overlay& overlay_;
  const std::string& git_folder_;
  // Empty unless the sandbox has written the file, since the host has all that its own leads to.
  std::string packed_refs_;
  std::map<std::string, std::string> packed_by_host_;
  Tips tips_;
  // The values of `tips_`.
  std::set<std::string> ids_;
  std::set<std::string> checked_out_;
};

}  // namespace

SandboxRefs find_refs(const overlays::Overlay& overlay, const std::string& git_folder,
                      const std::string& head) {
  return TipFinder(overlay, git_folder).run(head);
}

}  // namespace carrel::changes
