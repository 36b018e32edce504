// `carrel apply --branch`.
#include "programs/content/changes/branch.h"

#include <ranges>
#include <set>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "overlays/branch_records.h"
#include "programs/content/changes/patch.h"
#include "programs/content/git/file_versions.h"
#include "programs/content/git/objects.h"

namespace carrel::changes {
namespace {

using git::check;
using git::make;
constexpr std::string_view kMakeBranch = "make the branch";

// Whether both sides have changed a file that goes on the branch.
bool needs_merging(const Difference& each) {
  return each.is_listed && each.is_contested && !each.is_folder() && !each.ignored_part;
}

class BranchMaker {
 public:
  BranchMaker(const BranchRequest& request, wire::ChangeReport& report)
      : request_(request),
        report_(report),
        overlay_(request.mount.overlay),
        prefix_(path_within(overlay_.mount().source, request.repository.location().work_tree)) {}

  Result<> run() {
    CARREL_CHECK(import_commits());
    // From here on nothing may rest on an object that only the sandbox has.
    CARREL_TRY(repository_, git::open_repository(request_.repository.location()));
    const bool is_follow_up = head_ && host_head_ && has_histories_that_parted();
    if (is_follow_up) {
      head_ = merges_cleanly() ? *host_head_ : git::parse_id(request_.mount.merged_tips.front());
    } else if (head_ && host_head_ && has_only_uncommitted_work()) {
      head_ = host_head_;
      CARREL_CHECK(go_back_to_start());
    }
    CARREL_TRY(index_, make<git::Index>(kMakeBranch, ::git_index_new));
    if (head_) {
      CARREL_TRY(tree_, git::tree_of(repository_.get(), *head_));
      CARREL_CHECK(check(::git_index_read_tree(index_.get(), tree_.get()), kMakeBranch));
      // The sandbox may have committed a change, and then taken it back in its work tree.
      if (host_head_ && !is_follow_up) CARREL_CHECK(add_committed_paths(*head_, *host_head_));
    }
    CARREL_CHECK(add_uncommitted());
    CARREL_TRY(const git_oid tip, commit(is_follow_up));
    CARREL_CHECK(unlist_changes_not_on(tip));
    CARREL_CHECK(create_branch(request_.call.branch, tip));
    report_.commit = git::format_id(tip);
    CARREL_CHECK(add_branch_record(overlay_, report_.commit, changed_));
    CARREL_CHECK(add_further_branches());
    return create_tags(request_.tags, repository_.get(), request_.call.branch, report_.remarks);
  }

 private:
  Result<> import_commits() {
    const SandboxRepository& sandbox = request_.repository;
    git_repository* repository = request_.with_objects.get();
    if (git_oid id{}; ::git_reference_name_to_id(&id, repository, "HEAD") == 0)
      head_ = host_head_ = id;
    if (!sandbox.head().empty()) head_ = git::parse_id(sandbox.head());
    new_tips_ = sandbox.new_tips();
    std::vector<git_oid> tips;
    tips.reserve(new_tips_.size() + request_.tags.size());
    for (const auto& [name, tip] : new_tips_) tips.push_back(git::parse_id(tip));
    for (const Tag& tag : request_.tags) tips.push_back(git::parse_id(tag.id));
    if (tips.empty()) return {};
    Result<> imported = git::import_history(repository, tips);
    if (!imported && !is_out_of_space(imported.error()))
      imported.error().hint =
          "if you have pruned a commit that the sandbox's commits rest on, apply without --branch";
    return imported;
  }

  Result<git::Reference> create_branch(const std::string& name, const git_oid& tip) const {
    return make<git::Reference>(kMakeBranch, ::git_reference_create, repository_.get(),
                                ("refs/heads/" + name).c_str(), &tip, 0, "carrel apply --branch");
  }

  // A change to a file that the branch's history never had, such as the deletion of one that the
  // host has added since, does not show on the branch.
  Result<> unlist_changes_not_on(const git_oid& tip) {
    git_oid fork{};
    if (!host_head_ || ::git_merge_base(&fork, repository_.get(), &tip, &*host_head_) != 0)
      return {};
    CARREL_TRY(const auto paths, paths_changed_between(fork, tip));
    const std::set<std::string> on_branch(paths.begin(), paths.end());
    std::erase_if(report_.changes, [&](const Change& each) {
      return each.mount == overlay_.mount().target &&
             !on_branch.contains(overlays::child_path(prefix_, each.path));
    });
    return {};
  }

  Result<std::vector<std::string>> paths_changed_between(const git_oid& from,
                                                         const git_oid& to) const {
    CARREL_TRY(const git::Tree older, git::tree_of(repository_.get(), from));
    CARREL_TRY(const git::Tree newer, git::tree_of(repository_.get(), to));
    return git::changed_paths(older.get(), newer.get());
  }

  Result<> add_further_branches() const {
    for (const auto& [name, tip] : new_tips_) {
      const git_oid id = git::parse_id(tip);
      const bool is_named_twice =
          name == "HEAD" && std::ranges::count(std::views::values(new_tips_), tip) > 1;
      if (is_named_twice || (head_ && git::contains_commit(repository_.get(), *head_, id)))
        continue;
      std::string branch = concat(request_.call.branch, "-", name);
      if (!create_branch(branch, id)) {
        branch = concat(request_.call.branch, "-", tip.substr(0, 10));
        CARREL_CHECK(create_branch(branch, id));
      }
      report_.remarks.push_back(
          concat("the sandbox's ", quote(name), " is on the branch ", quote(branch)));
    }
    return {};
  }

  // If so, the sandbox's work rests on the host's files, and not on its own HEAD.
  bool has_only_uncommitted_work() const {
    const std::string head = request_.repository.head();
    return ::git_oid_equal(&*head_, &*host_head_) != 0 ||
           (head == request_.repository.pinned_commit() &&
            git::contains_commit(repository_.get(), *host_head_, *head_) &&
            std::ranges::none_of(request_.mount.differences, &Difference::reverts_commit));
  }

  // Whether the host has merged an earlier branch as other commits than the sandbox has. Git would
  // then take the two for rival changes, so the new branch is one commit on top of the host's.
  bool has_histories_that_parted() const {
    return std::ranges::any_of(request_.mount.merged_tips, [&](const std::string& tip) {
      const git_oid id = git::parse_id(tip);
      return !git::contains_commit(repository_.get(), *head_, id) ||
             !git::contains_commit(repository_.get(), *host_head_, id);
    });
  }

  bool merges_cleanly() const {
    const auto tree = git::tree_of(repository_.get(), *host_head_);
    return tree && std::ranges::all_of(request_.mount.differences, [&](const Difference& each) {
             if (!needs_merging(each)) return true;
             const auto parent =
                 git::read_version(tree->get(), overlays::child_path(prefix_, each.path));
             const auto base = read_base(request_.mount, each, overlays::kLargestBase);
             const auto ours = read_ours(request_.mount, each, overlays::kLargestBase);
             return parent == base ||
                    (parent && base && ours && git::merge_texts(*base, *ours, *parent));
           });
  }

  // Whether `commit` has each file that both sides changed as the sandbox found it.
  Result<bool> has_bases(git_commit* commit) const {
    CARREL_TRY(const auto tree, make<git::Tree>(kMakeBranch, ::git_commit_tree, commit));
    return std::ranges::all_of(request_.mount.differences, [&](const Difference& each) {
      if (!needs_merging(each)) return true;
      const auto entry = make<git::Owned<git_tree_entry, git_tree_entry_free>>(
          "", ::git_tree_entry_bypath, tree.get(),
          overlays::child_path(prefix_, each.path).c_str());
      const std::optional<std::string> base =
          read_base(request_.mount, each, overlays::kLargestBase);
      git_oid id{};
      if (base) ::git_odb_hash(&id, base->data(), base->size(), GIT_OBJECT_BLOB);
      return entry ? ::git_oid_equal(&id, ::git_tree_entry_id(entry->get())) != 0
                   : !each.base.exists();
    });
  }

  // The host may have committed to a file since the sandbox changed it. On top of that commit, the
  // sandbox's version would take it back, so the branch starts where the sandbox did.
  Result<> go_back_to_start() {
    const auto began = static_cast<int64_t>(overlay_.time_of("mount") / 1'000'000'000);
    for (;;) {
      CARREL_TRY(const auto commit,
                 make<git::Commit>(kMakeBranch, ::git_commit_lookup, repository_.get(), &*head_));
      CARREL_TRY(const bool is_start, has_bases(commit.get()));
      if (is_start || ::git_commit_time(commit.get()) < began ||
          ::git_commit_parentcount(commit.get()) == 0)
        return {};
      head_ = *::git_commit_parent_id(commit.get(), 0);
    }
  }

  // Adds the paths that `tip` has changed since it parted from `other`.
  Result<> add_committed_paths(const git_oid& tip, const git_oid& other) {
    git_oid fork{};
    if (::git_merge_base(&fork, repository_.get(), &tip, &other) != 0) return {};
    CARREL_TRY(const auto paths, paths_changed_between(fork, tip));
    for (const std::string& path : paths) {
      if (std::string inner = path_in_mount(path, prefix_); !inner.empty())
        paths_.insert(std::move(inner));
    }
    CARREL_TRY(const git::Tree theirs, git::tree_of(repository_.get(), other));
    CARREL_TRY(const auto differing, git::changed_paths(theirs.get(), tree_.get()));
    std::vector<std::string> uncommitted;
    for (const std::string& path : differing) {
      const std::string inner = path_in_mount(path, prefix_);
      if (!paths_.contains(inner) || overlay_.layer_of(inner) != overlay_.host()) continue;
      const std::optional<std::string> committed = git::read_version(theirs.get(), path);
      if (!committed || committed != overlay_.read_merged(inner)) uncommitted.push_back(inner);
    }
    if (!uncommitted.empty())
      report_.remarks.push_back(
          "the sandbox's commits also hold files that are uncommitted on the host: " +
          first_names(uncommitted));
    return {};
  }

  // The file that the sandbox started from may hold edits that the parent commit lacks: the host's
  // uncommitted ones, or those of another branch. They are left out where that can be done.
  void leave_out_edits_of_host(const Difference& each) {
    if (!tree_ || !each.base.is_file() || !each.ours.is_file()) return;
    const auto parent = git::read_version(tree_.get(), overlays::child_path(prefix_, each.path));
    const auto base = read_base(request_.mount, each, overlays::kLargestBase);
    const auto ours = read_ours(request_.mount, each, overlays::kLargestBase);
    if (!base || !ours || parent == base) return;
    if (auto merged = parent ? git::merge_texts(*base, *ours, *parent) : std::nullopt) {
      contents_[each.path] = std::move(*merged);
    } else {
      report_.remarks.push_back(
          concat("on the branch, ", quote(each.path),
                 " also has what the host had in it before the sandbox's edit"));
    }
  }

  bool is_in_submodule(const std::string& path) const {
    for (std::string folder = path; !folder.empty(); folder = overlays::folder_of(folder)) {
      const git_index_entry* entry =
          ::git_index_get_bypath(index_.get(), overlays::child_path(prefix_, folder).c_str(), 0);
      if (entry != nullptr && entry->mode == GIT_FILEMODE_COMMIT) return true;
    }
    return false;
  }

  // Git adds no file from an untracked folder that is a repository or a worktree itself.
  bool is_in_inner_repository(const std::string& path) {
    const std::string folder = overlays::folder_of(path);
    if (folder.empty()) return false;
    if (const auto known = inner_folders_.find(folder); known != inner_folders_.end())
      return known->second;
    if (is_in_inner_repository(folder)) return inner_folders_[folder] = true;
    const bool is_top =
        overlay_.layer_of(folder + "/.git") >= 0 &&
        ::git_index_find_prefix(nullptr, index_.get(),
                                overlays::child_path(prefix_, folder + "/").c_str()) != 0;
    if (is_top) inner_repositories_.push_back(folder);
    return inner_folders_[folder] = is_top;
  }

  Result<> add_uncommitted() {
    for (const Difference& each : request_.mount.differences) {
      if (!each.is_listed) continue;
      const bool is_left = each.ignored_part || each.is_folder() || is_in_submodule(each.path) ||
                           is_in_inner_repository(each.path) ||
                           (each.ours.exists() && !each.ours.has_content());
      (is_left && !paths_.contains(each.path) ? report_.left : report_.changes)
          .push_back(request_.mount.change_of(each));
      if (!is_left) changed_.push_back(each.path);
      if (!is_left && paths_.insert(each.path).second) leave_out_edits_of_host(each);
    }
    if (!inner_repositories_.empty())
      report_.remarks.push_back(
          "the files of these worktrees or repositories are not on the branch: " +
          first_names(inner_repositories_));
    // A file may have become a folder, so all removals come first.
    for (const std::string& path : paths_)
      ::git_index_remove(index_.get(), overlays::child_path(prefix_, path).c_str(), 0);
    for (const std::string& path : paths_) CARREL_CHECK(add_file(path));
    return {};
  }

  Result<> add_file(const std::string& path) const {
    const int layer = overlay_.layer_of(path);
    const overlays::Entry found = overlays::look(layer, path);
    const std::string in_sandbox = concat(overlay_.mount().target, "/", path);
    if (!found.has_content() ||
        std::ranges::any_of(request_.call.hidden,
                            [&](const std::string& each) { return is_within(in_sandbox, each); }))
      return {};
    const std::string name = overlays::child_path(prefix_, path);
    git_index_entry entry{.mode = git::file_mode_for(found.mode), .path = name.c_str()};
    const char* filter = nullptr;
    ::git_attr_get(&filter, repository_.get(), 0, name.c_str(), "filter");
    if (::git_attr_value(filter) == GIT_ATTR_VALUE_STRING)
      return fail(
          Code::invalid_request,
          concat(quote(path), " goes through the git filter ", quote(filter),
                 ", which Carrel does not run"),
          "no branch was made; apply the changes to the working tree, and commit them there");
    CARREL_TRY(const std::string content, contents_.contains(path)
                                              ? Result<std::string>(contents_.at(path))
                                              : overlays::read_entry(layer, path, kLargestPatch));
    // Given the path, the library converts line ends as the repository asks.
    git_writestream* stream = nullptr;
    CARREL_CHECK(check(::git_blob_create_from_stream(&stream, repository_.get(),
                                                     found.is_link() ? nullptr : name.c_str()),
                       kMakeBranch));
    const int written = stream->write(stream, content.data(), content.size());
    CARREL_CHECK(check(std::min(written, ::git_blob_create_from_stream_commit(&entry.id, stream)),
                       kMakeBranch));
    return check(::git_index_add(index_.get(), &entry), "add " + quote(path));
  }

  Result<git_oid> commit(bool is_follow_up) const {
    git_oid id{};
    CARREL_CHECK(
        check(::git_index_write_tree_to(&id, index_.get(), repository_.get()), kMakeBranch));
    if (tree_ && ::git_oid_equal(&id, ::git_tree_id(tree_.get())) != 0) return *head_;
    git::Commit parent;
    if (head_) {
      CARREL_TRY(parent,
                 make<git::Commit>(kMakeBranch, ::git_commit_lookup, repository_.get(), &*head_));
    }
    const git_commit* first = parent.get();
    CARREL_TRY(const auto tree,
               make<git::Tree>(kMakeBranch, ::git_tree_lookup, repository_.get(), &id));
    auto author = make<git::Signature>(kMakeBranch, ::git_signature_default, repository_.get());
    if (!author)
      author = make<git::Signature>(kMakeBranch, ::git_signature_now, "Carrel",
                                    "user@carrel.localdomain");
    if (!author) return std::unexpected(author.error());
    const std::string message =
        concat(is_follow_up ? "Further" : "Uncommitted", " changes of the conversation ",
               printable(request_.call.conversation), "\n");
    CARREL_CHECK(
        check(::git_commit_create(&id, repository_.get(), nullptr, author->get(), author->get(),
                                  nullptr, message.c_str(), tree.get(), parent ? 1 : 0, &first),
              kMakeBranch));
    return id;
  }

  const BranchRequest& request_;
  wire::ChangeReport& report_;
  const overlays::Overlay& overlay_;
  // The source's path in the repository.
  std::string prefix_;
  git::Repository repository_;
  std::optional<git_oid> host_head_;
  std::optional<git_oid> head_;
  git::Tree tree_;
  std::map<std::string, std::string> new_tips_;
  git::Index index_;
  // The paths at which the last commit gets what the sandbox sees.
  std::set<std::string> paths_;
  // Those of them that the sandbox has changed.
  std::vector<std::string> changed_;
  // By path, where the commit gets something else.
  std::map<std::string, std::string> contents_;
  // Whether each folder is, or lies in, one of `inner_repositories_`.
  std::map<std::string, bool> inner_folders_;
  std::vector<std::string> inner_repositories_;
};

}  // namespace

Result<> check_branch_name(const SandboxRepository& repository, const std::string& name) {
  CARREL_TRY(const auto opened, git::open_repository(repository.location()));
  CARREL_TRY(const auto config,
             make<git::Config>(kMakeBranch, ::git_repository_config, opened.get()));
  CARREL_CHECK(git::check_format(git::settings_of(config.get())));
  int is_valid = 0;
  if (name.contains('\0') || ::git_branch_name_is_valid(&is_valid, name.c_str()) != 0 ||
      is_valid == 0)
    return fail(Code::invalid_request, concat(quote(name), " cannot be the name of a branch"),
                "use one such as fix-login");
  if (make<git::Reference>("", ::git_branch_lookup, opened.get(), name.c_str(), GIT_BRANCH_LOCAL))
    return fail(
        Code::conflict,
        concat(quote(repository.location().work_tree), " has a branch ", quote(name), " already"),
        "nothing was changed; choose another name, or delete that branch");
  return {};
}

Result<> make_branch(const BranchRequest& request, wire::ChangeReport& report) {
  Result<> made = BranchMaker(request, report).run();
  git::give_to_owner(request.repository.location().common_folder);
  return made;
}

}  // namespace carrel::changes
