#include "programs/content/git/ignore_files.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "overlays/overlay.h"

namespace carrel::git {
namespace {

Result<> put_file(const std::string& path, std::string_view content) {
  CARREL_CHECK(make_directories(parent_of(path), 0700));
  return replace_file(path, content, 0600);
}

// Copies a file of the host's, if there is one.
Result<> copy_rules(const std::string& from, const std::string& to) {
  const Result<Fd> folder = open_path(parent_of(from), O_PATH | O_DIRECTORY);
  const Result<std::string> rules =
      folder ? overlays::read_entry(folder->get(), name_of(from), overlays::kLargestBase)
             : std::unexpected(folder.error());
  return rules ? put_file(to, *rules) : Result<>();
}

std::string rules_in(const std::string& top, const std::string& path) {
  return concat(top, "/", overlays::child_path(path, ".gitignore"));
}

}  // namespace

Result<IgnoreFiles> IgnoreFiles::create(const std::string& folder,
                                        const std::string& common_folder) {
  CARREL_CHECK(put_file(folder + "/.git/HEAD", "ref: refs/heads/main\n"));
  for (const char* name : {"/.git/objects", "/.git/refs"})
    CARREL_CHECK(make_directories(folder + name, 0700));
  if (!common_folder.empty())
    CARREL_CHECK(copy_rules(common_folder + "/info/exclude", folder + "/.git/info/exclude"));
  IgnoreFiles files;
  files.folder_ = folder;
  CARREL_TRY(files.repository_,
             make<Repository>("read the ignore rules", ::git_repository_open, folder.c_str()));
  return files;
}

Result<> IgnoreFiles::add(const std::string& path, std::string_view rules) const {
  return put_file(rules_in(folder_, path), rules);
}

Result<> IgnoreFiles::add_from_host(const std::string& work_tree, const std::string& path) const {
  return copy_rules(rules_in(work_tree, path), rules_in(folder_, path));
}

bool IgnoreFiles::matches(const std::string& path, bool is_folder) const {
  int ignored = 0;
  return ::git_ignore_path_is_ignored(&ignored, repository_.get(),
                                      concat(path, is_folder ? "/" : "").c_str()) == 0 &&
         ignored != 0;
}

}  // namespace carrel::git
