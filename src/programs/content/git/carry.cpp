#include "programs/content/git/carry.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/plan/machine.h"
#include "model/policy/mounts.h"
#include "programs/content/git/git_folder.h"
#include "programs/content/git/objects.h"

namespace carrel::git {
namespace {

using overlays::child_path;

constexpr auto kWorkTreeFiles = std::to_array<std::string_view>(
    {"ORIG_HEAD", "FETCH_HEAD", "MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "SQUASH_MSG",
     "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "MERGE_AUTOSTASH", "AUTO_MERGE",
     "BISECT_LOG", "logs/HEAD"});

bool is_head(const std::optional<std::string>& text) {
  const std::string_view head = text ? trim(*text) : "";
  return overlays::is_object_id(head) ||
         (head.starts_with(overlays::kSymbolicRef) &&
          overlays::is_ref_name(head.substr(overlays::kSymbolicRef.size())));
}

class RepositoryCarrier {
 public:
  RepositoryCarrier(Carry& carry, const std::string& folder)
      : folder_(carry, folder),
        mount_(carry.overlay.mount()),
        is_module_(!folder.empty()),
        own_(is_module_ ? "" : mount_.own_folder) {}

  Result<> run() {
    const std::optional<std::string> head = folder_.read_ours(child_path(own_, "HEAD"));
    const bool is_new = !folder_.read_theirs("HEAD");
    if (!is_new && was_wiped()) {
      folder_.remark(concat(
          "the sandbox deleted its copy of ", quote(folder_.on_host("")),
          "; the host's is whole, and gets no more of the sandbox's commits until `carrel reset`"));
      return {};
    }
    const auto settings = parse_config(folder_.carry(), folder_.read_ours("config").value_or(""));
    if (const Result<> format = check_format(settings.value_or(std::vector<Setting>())); !format) {
      folder_.remark(format.error().message + ", so the host gets none of its commits");
      return {};
    }
    if (!is_head(head)) return {};
    CARREL_CHECK(find_work_tree(is_new));
    if (is_new) CARREL_CHECK(make_repository(*head));
    // Its common folder could be any repository of the user's.
    if (folder_.read_theirs("commondir")) return {};
    CARREL_TRY(const auto repository, open_repository());
    CARREL_CHECK(carry_objects(repository.get()));
    CARREL_TRY(const auto fresh, open_repository());
    for (const char* path : {"shallow", "info/exclude"}) CARREL_CHECK(carry_file(path));
    const WorkTrees others = other_work_trees();
    CARREL_TRY(const auto conflicts, carry_refs(folder_, fresh.get(), others.branches_outside));
    for (const std::string& path : folder_.written("logs/refs")) {
      const bool is_in_use =
          std::ranges::count(others.branches_outside, path.substr(sizeof "logs")) > 0;
      CARREL_CHECK(is_in_use ? folder_.drop(path) : carry_file(path));
    }
    CARREL_CHECK(carry_config(folder_));
    CARREL_CHECK(carry_work_tree(own_, work_tree_, conflicts));
    for (const auto& [own, other] : others.inside)
      CARREL_CHECK(carry_work_tree(own, other, conflicts));
    return note_added_work_trees();
  }

 private:
  struct WorkTrees {
    // Those within this one, where the sandbox can work: their places, by their own folders.
    std::map<std::string, std::string> inside;
    std::vector<std::string> branches_outside;
  };

  WorkTrees other_work_trees() const {
    WorkTrees found;
    const auto add_branch = [&](const std::string& own) {
      const std::string head(trim(folder_.read_theirs(child_path(own, "HEAD")).value_or("")));
      if (head.starts_with(overlays::kSymbolicRef))
        found.branches_outside.push_back(head.substr(overlays::kSymbolicRef.size()));
    };
    // A bare repository has no index, and nothing checked out.
    if (!own_.empty() && exists(folder_.on_host("index"))) add_branch("");
    for (const std::string& name : names_in(folder_.on_host("worktrees"))) {
      const std::string own = "worktrees/" + name;
      const std::string other = parent_of(trim(folder_.read_theirs(own + "/gitdir").value_or("")));
      if (own == own_ || !exists(other)) continue;
      if (!work_tree_.empty() && is_within(other, work_tree_)) {
        found.inside.emplace(own, other);
      } else {
        add_branch(own);
      }
    }
    return found;
  }

  Result<> note_added_work_trees() const {
    for (const std::string& path : folder_.written("worktrees")) {
      const std::optional<std::string> link =
          path.ends_with("/gitdir") ? folder_.read_ours(path) : std::nullopt;
      const std::string mark = "worktree-" + stable_hash(link.value_or(""));
      if (!link || folder_.read_theirs(path) || !folder_.overlay().read_mark(mark).empty())
        continue;
      folder_.remark(concat("git knows the new worktree ", quote(parent_of(trim(*link))),
                            " only in the sandbox; the host gets its commits and its branch"));
      CARREL_CHECK(overlays::write_own_file(folder_.overlay().folder(), mark, "told"));
    }
    return {};
  }

  // `own` is the work tree's folder within the git folder.
  Result<> carry_work_tree(const std::string& own, const std::string& work_tree,
                           std::span<const std::string> conflicts) const {
    const std::string head_file = child_path(own, "HEAD");
    const std::optional<std::string> head = folder_.read_ours(head_file);
    if (!is_head(head)) return {};
    const auto is_checked_out = [&](const std::string& name) {
      return trim(*head) == concat(overlays::kSymbolicRef, name);
    };
    // The sandbox's index then belongs with a commit that the host's branch does not have.
    const std::string index = child_path(own, "index");
    CARREL_CHECK(std::ranges::any_of(conflicts, is_checked_out)
                     ? folder_.drop(index)
                     : carry_index(folder_, index, work_tree));
    // Both sides share the work tree, and it was the sandbox that last checked something out.
    if (folder_.is_written(head_file)) CARREL_CHECK(folder_.write(head_file, head));
    CARREL_CHECK(folder_.drop(head_file));
    for (const std::string_view name : kWorkTreeFiles)
      CARREL_CHECK(carry_file(child_path(own, name)));
    // `git bisect reset` gives this file's text to `git checkout`.
    const std::string start = child_path(own, "BISECT_START");
    const std::string branch(trim(folder_.read_ours(start).value_or("HEAD")));
    if (!branch.starts_with('-') && overlays::is_ref_name("refs/heads/" + branch))
      CARREL_CHECK(carry_file(start));
    return carry_sequence(folder_, own);
  }

  Result<Repository> open_repository() const {
    return make<Repository>("open the repository", ::git_repository_open_bare,
                            folder_.on_host("").c_str());
  }

  bool was_wiped() const {
    const overlays::Overlay& overlay = folder_.overlay();
    const std::string objects = folder_.in_overlay("objects");
    return overlay.layer_of(objects) < 0 ||
           overlays::is_opaque(overlays::open_folder(overlay.upper(), objects));
  }

  // A submodule's git folder names its work tree, which must lie in that of the repository.
  Result<> find_work_tree(bool is_new) {
    work_tree_ = mount_.work_tree;
    if (!is_module_) return {};
    const auto text = is_new ? folder_.read_ours("config") : folder_.read_theirs("config");
    work_tree_.clear();
    for (const Setting& each :
         parse_config(folder_.carry(), text.value_or("")).value_or(std::vector<Setting>())) {
      const std::string named = plain_path(resolve_against(folder_.on_host(""), each.value));
      if (each.key != "core.worktree" || mount_.work_tree.empty() || named == mount_.work_tree ||
          !is_within(named, mount_.work_tree) || is_within(named, mount_.source) ||
          each.value.find_first_of("\"\\") != std::string::npos ||
          has_control_character(each.value))
        continue;
      work_tree_ = named;
      spelled_work_tree_ = each.value;
    }
    return {};
  }

  // The host's repository is made here, so that it has none of the sandbox's hooks or settings.
  Result<> make_repository(const std::string& head) const {
    CARREL_CHECK(folder_.write(
        "config",
        concat("[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n"
               "\tlogallrefupdates = true\n",
               spelled_work_tree_.empty()
                   ? ""
                   : concat("\tworktree = \"", spelled_work_tree_, "\"\n"))));
    for (const char* name : {"objects/pack", "objects/info", "refs/heads", "refs/tags"})
      CARREL_CHECK(make_directories(folder_.on_host(name), 0755));
    CARREL_CHECK(folder_.write("HEAD", head));
    return {};
  }

  Result<> carry_objects(git_repository* repository) const {
    const Carry& carry = folder_.carry();
    const std::string name = random_id();
    if (::mkdirat(carry.scratch_folder.get(), name.c_str(), 0700) != 0)
      return fail_errno("make a folder");
    CARREL_TRY(const auto linked,
               link_objects(carry.overlay, folder_.in_overlay(""),
                            overlays::open_folder(carry.scratch_folder.get(), name)));
    const std::vector<std::string> written = folder_.written("objects");
    const auto is_promisor = [&](const std::string& path) {
      return path.ends_with(".promisor") && folder_.read_ours(path);
    };
    if (!linked.empty())
      CARREL_CHECK(import_all(repository, concat(carry.scratch, "/", name),
                              std::ranges::any_of(written, is_promisor)));
    // The sandbox's `git gc` cannot see what the host's other worktrees need, so the host keeps
    // every object that it has. What describes the sandbox's own packs is of no more use.
    for (const std::string& path : carry.keeps_objects ? std::vector<std::string>() : written) {
      const bool is_taken = std::ranges::binary_search(linked, folder_.in_overlay(path));
      const bool is_unfinished =
          path.contains("tmp") || path.ends_with(".lock") || path.ends_with(".pack");
      if (is_taken || !is_unfinished ||
          overlays::look(carry.overlay.upper(), folder_.in_overlay(path)).is_whiteout())
        CARREL_CHECK(folder_.drop(path));
    }
    for (const std::string& path : folder_.written("lfs/objects")) {
      const std::optional<std::string> content = folder_.read_ours(path);
      Sha256 hash;
      hash.add(content.value_or(""));
      if (content && hash.digest() == "sha256:" + name_of(path))
        CARREL_CHECK(folder_.write(path, content));
      if (folder_.read_theirs(path)) CARREL_CHECK(folder_.drop(path));
    }
    return {};
  }

  // If the host has written the file too, the host's stays.
  Result<> carry_file(const std::string& path) const {
    if (!folder_.is_written(path) || path.ends_with(".lock")) return {};
    const std::optional<std::string> ours = folder_.read_ours(path);
    const auto loses_nothing = [&] {
      const std::optional<std::string> theirs = folder_.read_theirs(path);
      return !theirs || theirs == folder_.read_base(path) || (ours && ours->starts_with(*theirs));
    };
    CARREL_CHECK(folder_.write(path, ours, loses_nothing));
    return folder_.drop(path);
  }

  GitFolder folder_;
  const OverlayMount& mount_;
  bool is_module_;
  std::string own_;
  std::string work_tree_;
  std::string spelled_work_tree_;
};

// A submodule's name may have slashes, so its git folder can be at any depth.
Result<> carry_modules(Carry& carry, const std::string& folder) {
  const Fd opened = overlays::open_folder(carry.overlay.upper(), folder);
  for (const std::string& name :
       list_directory(opened.get()).value_or(std::vector<std::string>())) {
    const std::string inner = child_path(folder, name);
    const bool is_repository = carry.overlay.read_merged(inner + "/HEAD").has_value();
    // A git folder inside another could be made of that one's refs.
    if (is_repository && carry.overlay.layer_of(inner + "/objects") >= 0)
      CARREL_CHECK(RepositoryCarrier(carry, inner).run());
    CARREL_CHECK(carry_modules(carry, is_repository ? inner + "/modules" : inner));
  }
  return {};
}

}  // namespace

std::optional<std::string> module_named_by(std::string_view text, const std::string& folder,
                                           const std::string& work_tree) {
  const std::optional<Location> location = repository_at(work_tree);
  const std::string_view named =
      text.starts_with("gitdir: ") ? trim(text.substr(sizeof "gitdir:")) : "";
  if (!location || named.empty() || has_control_character(named)) return std::nullopt;
  // A ".." after a name may follow a link, which could later lead elsewhere.
  std::string_view downward = named;
  while (downward.starts_with("../")) downward.remove_prefix(3);
  std::string module = plain_path(resolve_against(folder, named));
  if (downward.contains("..") || !is_within(module, location->git_folder + "/modules") ||
      !exists(module + "/HEAD") || !exists(module + "/objects") || !exists(module + "/config") ||
      module.contains("/refs/") || module.contains("/logs/"))
    return std::nullopt;
  return module;
}

Result<> carry_over(Carry& carry) {
  // A submodule comes first, since the index may list it.
  CARREL_CHECK(carry_modules(carry, "modules"));
  const std::string& own = carry.overlay.mount().own_folder;
  if (!own.empty()) CARREL_CHECK(carry_modules(carry, own + "/modules"));
  return RepositoryCarrier(carry, "").run();
}

}  // namespace carrel::git
