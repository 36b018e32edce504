#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "overlays/masked_index.h"
#include "programs/content/git/git_folder.h"
#include "programs/content/git/index_copy.h"

namespace carrel::git {
namespace {

// The host's git enters each submodule that the index lists, and follows the settings that it finds
// there. So a new one must be an empty folder, or have its git folder where Carrel vets it.
bool is_safe_submodule(const std::string& work_tree, const std::string& path) {
  const Result<Fd> top = open_path(work_tree, O_PATH | O_DIRECTORY);
  if (!top || !overlays::look(top->get(), path).is_folder()) return false;
  const overlays::Entry own = overlays::look(top->get(), path + "/.git");
  if (!own.exists()) return true;
  return own.is_file() &&
         module_named_by(overlays::read_entry(top->get(), path + "/.git", 8192).value_or(""),
                         concat(work_tree, "/", path), work_tree);
}

bool has_entry(git_index* index, const git_index_entry& entry) {
  const git_index_entry* found =
      ::git_index_get_bypath(index, entry.path, ::git_index_entry_stage(&entry));
  return found != nullptr && found->mode == entry.mode &&
         ::git_oid_equal(&found->id, &entry.id) != 0;
}

// Makes in `theirs` each change that leads from `base` to `ours`.
Result<> merge_entries(git_index* base, git_index* ours, git_index* theirs) {
  for (size_t i = 0; i < ::git_index_entrycount(base); ++i) {
    const git_index_entry& entry = *::git_index_get_byindex(base, i);
    if (!has_entry(ours, entry))
      ::git_index_remove(theirs, entry.path, ::git_index_entry_stage(&entry));
  }
  for (size_t i = 0; i < ::git_index_entrycount(ours); ++i) {
    const git_index_entry& entry = *::git_index_get_byindex(ours, i);
    if (!has_entry(base, entry))
      CARREL_CHECK(check(::git_index_add(theirs, &entry), "merge the index"));
  }
  return {};
}

// Takes the submodules that the host must not get yet out of `ours`. Returns true if there were
// any.
Result<bool> remove_new_submodules(const GitFolder& folder, git_index* ours, git_index* theirs,
                                   const std::string& work_tree) {
  std::vector<std::string> added = gitlinks_of(ours);
  for (const std::string& known : gitlinks_of(theirs)) std::erase(added, known);
  // A running process could hold a new submodule's folder open, and so get past its guard.
  std::erase_if(added, [&](const std::string& each) {
    return folder.carry().has_ended && is_safe_submodule(work_tree, each);
  });
  for (const std::string& each : added) {
    CARREL_CHECK(check(::git_index_remove_bypath(ours, each.c_str()), "vet the index"));
    folder.remark(is_safe_submodule(work_tree, each)
                      ? concat("the new submodule ", quote(each),
                               " reaches the host's index when the sandbox ends or sleeps")
                      : concat("the repository at ", quote(each),
                               " was left out of the host's index, since the host's git would "
                               "follow its settings"));
  }
  return !added.empty();
}

}  // namespace

Result<> carry_index(const GitFolder& folder, const std::string& path,
                     const std::string& work_tree) {
  std::optional<std::string> vetted =
      folder.is_written(path) ? folder.read_ours(path) : std::nullopt;
  Carry& carry = folder.carry();
  // Only the mount's own index is masked, and kept as the sandbox last saw it.
  const bool is_own = folder.in_overlay(path) == overlays::index_path(carry.overlay.mount());
  if (!vetted || (is_own && sees_masked_index(carry.overlay))) return folder.drop(path);
  const std::optional<std::string> found = folder.read_theirs(path);
  const Result<IndexCopy> ours = IndexCopy::of(carry.scratch, vetted);
  const Result<IndexCopy> theirs = IndexCopy::of(carry.scratch, found);
  if (!ours || !theirs) {
    folder.remark((ours ? theirs : ours).error().message + "; the host's index is unchanged");
    return {};
  }
  CARREL_TRY(const bool is_cut,
             remove_new_submodules(folder, ours->index.get(), theirs->index.get(), work_tree));
  bool is_unmasked = false;
  if (is_own && has_ever_been_masked(carry.overlay)) {
    CARREL_TRY(is_unmasked,
               ours->set_skipped([&](const char* each) { return theirs->is_skipped(each); }));
  }
  if (is_cut || is_unmasked) {
    CARREL_TRY(vetted, ours->bytes());
  }
  const std::string seen =
      is_own ? carry.overlay.read_mark(overlays::kSeenIndex) : folder.read_base(path).value_or("");
  std::optional<std::string> merged = vetted;
  if (const auto base =
          found && found != seen
              ? IndexCopy::of(carry.scratch, seen.empty() ? std::nullopt : std::optional(seen))
              : fail(Code::not_found, "")) {
    CARREL_CHECK(merge_entries(base->index.get(), ours->index.get(), theirs->index.get()));
    CARREL_TRY(merged, theirs->bytes());
  }
  CARREL_TRY(const bool written,
             folder.write(path, merged, [&] { return folder.read_theirs(path) == found; }));
  if (!written) return carry_index(folder, path, work_tree);
  if (!is_cut || carry.has_ended) return folder.drop(path);
  return is_own ? overlays::write_own_file(carry.overlay.folder(),
                                           std::string(overlays::kSeenIndex), *vetted)
                : Result<>();
}

}  // namespace carrel::git
