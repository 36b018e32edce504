#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "programs/content/git/git_folder.h"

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

}  // namespace

Result<> carry_index(const GitFolder& folder, const std::string& path,
                     const std::string& work_tree) {
  std::optional<std::string> bytes =
      folder.is_written(path) ? folder.read_ours(path) : std::nullopt;
  if (!bytes) return folder.drop(path);
  Carry& carry = folder.carry();
  const std::string copy = concat(carry.scratch, "/", random_id());
  CARREL_CHECK(replace_file(copy, *bytes, 0600));
  const Result<Index> index =
      make<Index>("read the sandbox's index", ::git_index_open, copy.c_str());
  if (!index) {
    folder.remark(index.error().message + "; the host's index is unchanged");
    return {};
  }
  std::vector<std::string> added = gitlinks_of(index->get());
  if (!added.empty()) {
    const auto theirs = make<Index>("", ::git_index_open, folder.on_host(path).c_str());
    for (const std::string& known :
         theirs ? gitlinks_of(theirs->get()) : std::vector<std::string>())
      std::erase(added, known);
  }
  // A running process could hold a new submodule's folder open, and so get past its guard.
  std::erase_if(added, [&](const std::string& each) {
    return carry.has_ended && is_safe_submodule(work_tree, each);
  });
  for (const std::string& each : added) {
    CARREL_CHECK(check(::git_index_remove_bypath(index->get(), each.c_str()), "vet the index"));
    folder.remark(is_safe_submodule(work_tree, each)
                      ? concat("the new submodule ", quote(each),
                               " reaches the host's index when the sandbox ends or sleeps")
                      : concat("the repository at ", quote(each),
                               " was left out of the host's index, since the host's git would "
                               "follow its settings"));
  }
  if (!added.empty()) {
    CARREL_CHECK(check(::git_index_write(index->get()), "vet the index"));
    CARREL_TRY(bytes, read_file(copy, SIZE_MAX));
  }
  CARREL_CHECK(folder.write(path, bytes));
  if (added.empty() || carry.has_ended) return folder.drop(path);
  carry.is_partial = true;
  return {};
}

}  // namespace carrel::git
