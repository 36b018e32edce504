#include "programs/content/changes/apply.h"

#include <fcntl.h>

#include <ranges>
#include <set>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/text/typed_word.h"
#include "programs/content/changes/group_helper.h"
#include "programs/content/changes/journal.h"
#include "programs/content/changes/link_stager.h"
#include "programs/content/git/file_versions.h"

namespace carrel::changes {
namespace {

using overlays::Entry;
using overlays::kLargestBase;
using overlays::look;

struct Merged {
  std::string content;
  uint32_t mode = 0;
};

std::optional<Merged> merge_sides(const MountChanges& mount, const Difference& each) {
  if (!each.base.is_file() || !each.ours.is_file() || !each.theirs.is_file()) return std::nullopt;
  const std::optional<std::string> base = read_base(mount, each, kLargestBase);
  const Result<std::string> ours = read_ours(mount, each, kLargestBase);
  const Result<std::string> theirs = read_theirs(mount, each, kLargestBase);
  if (!base || !ours || !theirs) return std::nullopt;
  const uint32_t mode = each.ours.mode != each.base.mode ? each.ours.mode : each.theirs.mode;
  std::optional<std::string> merged = git::merge_texts(*base, *ours, *theirs);
  return merged ? std::optional(Merged{std::move(*merged), mode}) : std::nullopt;
}

// What one source is to lose and to get. Sorted by path, a folder comes before what it holds.
class SourcePlan {
 public:
  SourcePlan(const Apply& request, const MountChanges& mount)
      : request_(request), mount_(mount), overlay_(mount.overlay) {}

  Result<> make(std::vector<std::string>& conflicts) {
    std::vector<const Difference*> taken;
    for (const Difference& each : mount_.differences) {
      if (request_.takes(mount_, each)) taken.push_back(&each);
    }
    for (const Difference* each : taken | std::views::reverse) {
      if (each->is_change && !each->ours.exists()) plan_deletion(*each);
    }
    for (const Difference* each : taken) {
      if (each->is_change && each->ours.exists() && each->is_listed)
        CARREL_CHECK(plan_write(*each));
      if (!each->is_change && !each->ours.is_folder()) drops_.insert(each->path);
    }
    conflicts.insert(conflicts.end(), conflicts_.begin(), conflicts_.end());
    return {};
  }

  SourceJournal journal(const std::string& overlay_folder) const {
    using Kind = SourceJournal::Step::Kind;
    SourceJournal journal{
        overlay_.mount().source, ".carrel-apply-" + random_id(), {}, overlay_folder};
    for (const auto& [path, entry] : taken_out_ | std::views::reverse)
      journal.steps.push_back({Kind::take_out, path, entry});
    for (const auto& [path, merged] : put_in_) journal.steps.push_back({Kind::put_in, path});
    for (const auto& [path, mode] : modes_)
      journal.steps.push_back({Kind::set_mode, path, look(overlay_.host(), path), mode});
    if (!request_.keeps_upper) journal.drops = {drops_.begin(), drops_.end()};
    return journal;
  }

  Result<> stage(SourceJournal& journal, std::vector<std::string>& separated_links) const {
    if (journal.steps.empty()) return {};
    if (::mkdirat(overlay_.host(), journal.staging.c_str(), 0700) != 0)
      return fail_errno("write in", journal.source);
    const Fd staging = overlays::open_folder(overlay_.host(), journal.staging);
    LinkStager links(mount_, journal, staging.get());
    for (size_t i = 0; i < journal.steps.size(); ++i) {
      SourceJournal::Step& step = journal.steps[i];
      if (step.kind != SourceJournal::Step::Kind::put_in) continue;
      const std::optional<Merged>& merged = put_in_.at(step.path);
      if (!links.link(step.path, concat(i),
                      merged ? concat(merged->mode, " ", merged->content) : ""))
        CARREL_CHECK(stage_entry(staging, concat(i), step.path));
      step.entry = look(staging.get(), concat(i));
    }
    links.restamp(journal);
    std::ranges::copy(links.separated(), std::back_inserter(separated_links));
    return {};
  }

 private:
  void plan_deletion(const Difference& each) {
    if (each.is_contested && !request_.force && !(each.base.is_folder() && each.theirs.is_folder()))
      return void(conflicts_.insert(each.path));
    // A folder stays for as long as it holds something, such as an ignored file.
    if (!take_out(each.path, each.theirs)) return;
    if (!overlay_.look_written(each.path).has_content()) drops_.insert(each.path);
  }

  bool take_out(const std::string& path, const Entry& theirs) {
    const Fd folder = overlays::open_folder(overlay_.host(), path);
    for (const std::string& name :
         list_directory(folder.get()).value_or(std::vector<std::string>())) {
      if (!taken_out_.contains(concat(path, "/", name))) return false;
    }
    if (theirs.exists()) taken_out_.emplace(path, theirs);
    return true;
  }

  Result<> plan_write(const Difference& each) {
    if (!each.ours.has_content() && !each.ours.is_folder())
      return fail(Code::invalid_request,
                  concat(quote(each.path), " is a socket or a pipe, which cannot be applied"),
                  "leave it out");
    drops_.insert(each.path);
    if (each.ours.is_folder() && each.theirs.is_folder()) {
      modes_[each.path] = (each.ours.mode & 01777U) | (each.theirs.mode & 06000U);
      return {};
    }
    std::optional<Merged> merged;
    const bool is_replacement = !each.base.exists() && taken_out_.contains(each.path);
    if (each.is_contested && !is_replacement && !(each.ours.is_folder() && !each.theirs.exists())) {
      merged = merge_sides(mount_, each);
      if (!merged && !request_.force) conflicts_.insert(each.path);
    }
    if (!take_out(each.path, each.theirs)) conflicts_.insert(each.path);
    put_in_.emplace(each.path, std::move(merged));
    plan_folder(overlays::folder_of(each.path));
    return {};
  }

  // Makes sure that a real folder will be there, so that no write goes through a link.
  void plan_folder(const std::string& path) {
    const Entry theirs = look(overlay_.host(), path);
    if (theirs.is_folder() || put_in_.contains(path)) return;
    const overlays::Base base = overlay_.base_of(path);
    if (theirs.exists() && !taken_out_.contains(path) && (theirs != base.entry || !base.is_known) &&
        !request_.force)
      conflicts_.insert(path);
    take_out(path, theirs);
    put_in_.emplace(path, std::nullopt);
    drops_.insert(path);
    plan_folder(overlays::folder_of(path));
  }

  // The nearest folder above `path` that the host has, if it passes its group on to what is new.
  Fd folder_with_group_for(std::string path) const {
    path = overlays::folder_of(path);
    while (!path.empty() && !look(overlay_.host(), path).is_folder())
      path = overlays::folder_of(path);
    return (look(overlay_.host(), path).mode & S_ISGID) != 0
               ? overlays::open_folder(overlay_.host(), path)
               : Fd();
  }

  // A file keeps its owner, and a new one gets the source's. An ordinary user can keep only a group
  // that they are in.
  Result<> give_owner(const Fd& staging, const std::string& name, const std::string& path) const {
    const Fd earlier = overlays::open_beneath(overlay_.host(), path, O_PATH);
    struct stat owner{};
    if (::geteuid() == 0 && (::fstat(earlier ? earlier.get() : overlay_.host(), &owner) != 0 ||
                             ::fchownat(staging.get(), name.c_str(), owner.st_uid, owner.st_gid,
                                        AT_SYMLINK_NOFOLLOW) != 0))
      return fail_errno("set the owner of", path);
    const Fd folder = earlier ? Fd() : folder_with_group_for(path);
    if (!earlier && !folder) return {};
    CARREL_TRY(const Fd staged, open_at(staging.get(), name, O_PATH | O_NOFOLLOW));
    copy_group(earlier ? earlier.get() : folder.get(), staged.get());
    return {};
  }

  Result<> stage_entry(const Fd& staging, const std::string& name, const std::string& path) const {
    const Entry ours = look(overlay_.upper(), path);
    const std::optional<Merged>& merged = put_in_.at(path);
    if (ours.is_link()) {
      CARREL_TRY(const std::string target, overlays::read_entry(overlay_.upper(), path, PATH_MAX));
      if (::symlinkat(target.c_str(), staging.get(), name.c_str()) != 0)
        return fail_errno("write", path);
      return give_owner(staging, name, path);
    }
    if (ours.is_folder() && ::mkdirat(staging.get(), name.c_str(), 0700) != 0)
      return fail_errno("write", path);
    CARREL_TRY(const Fd made,
               open_at(staging.get(), name,
                       ours.is_folder() ? O_RDONLY : O_WRONLY | O_CREAT | O_EXCL, 0600));
    if (merged) {
      if (const int error = write_fully(made.get(), merged->content))
        return fail_errno("write", path, error);
    } else if (!ours.is_folder()) {
      CARREL_TRY(const Fd from, overlays::open_file(overlay_.upper(), path));
      CARREL_CHECK(overlays::copy_content(from, made, path));
    }
    CARREL_CHECK(give_owner(staging, name, path));
    const uint32_t inherited = ours.is_folder() && folder_with_group_for(path) ? S_ISGID : 0;
    const uint32_t mode =
        (merged ? merged->mode : ours.mode) & (ours.is_folder() ? 01777U : 07777U);
    return ::fchmod(made.get(), mode | inherited) == 0 ? Result<>()
                                                       : fail_errno("set the mode of", path);
  }

  const Apply& request_;
  const MountChanges& mount_;
  const overlays::Overlay& overlay_;
  std::map<std::string, Entry> taken_out_;
  // Without a merge, the entry is the sandbox's.
  std::map<std::string, std::optional<Merged>> put_in_;
  std::map<std::string, uint32_t> modes_;
  std::set<std::string> drops_;
  std::set<std::string> conflicts_;
};

std::unexpected<Error> conflict_in(const std::vector<std::string>& paths, std::string message,
                                   const std::string& conversation) {
  const std::string id = typed_word(conversation);
  std::string words = id;
  for (const std::string& path : paths | std::views::take(kMostNamed))
    words += " " + typed_path(path);
  return fail(Code::conflict, std::move(message),
              concat("nothing was applied; keep the host's with `carrel discard ", words,
                     "`, take the sandbox's with `carrel apply --force ", words,
                     "`, or merge in git after `carrel apply --branch NAME ", id, "`"));
}

Result<> check_reverts_no_commit(const Apply& request) {
  std::vector<std::string> paths;
  for (const MountChanges& mount : request.mounts) {
    for (const Difference& each : mount.differences) {
      if (each.reverts_commit && request.takes(mount, each)) paths.push_back(each.path);
    }
  }
  if (paths.empty() || request.force) return {};
  return conflict_in(paths,
                     concat("the sandbox's changes to ", first_names(paths),
                            " would undo what the host has committed since"),
                     request.conversation);
}

}  // namespace

Result<Applied> apply(const Apply& request) {
  CARREL_CHECK(check_reverts_no_commit(request));
  std::vector<SourcePlan> plans;
  std::vector<std::string> conflicts;
  Journal journal{.obsolete = request.obsolete};
  for (const MountChanges& mount : request.mounts) {
    CARREL_CHECK(plans.emplace_back(request, mount).make(conflicts));
    CARREL_TRY(const std::string folder, read_link(AT_FDCWD, path_of(mount.overlay.folder())));
    journal.sources.push_back(plans.back().journal(folder));
  }
  if (!conflicts.empty())
    return conflict_in(conflicts,
                       concat("both the host and the sandbox changed ", first_names(conflicts),
                              ", and that cannot be merged"),
                       request.conversation);
  Applied applied;
  if (request.is_trial) return applied;
  CARREL_CHECK(store(journal, request.journal));
  for (size_t i = 0; i < plans.size(); ++i)
    CARREL_CHECK(plans[i].stage(journal.sources[i], applied.separated_links));
  CARREL_CHECK(move_into_place(journal, request.journal));
  return applied;
}

}  // namespace carrel::changes
