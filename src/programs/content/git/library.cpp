#include "programs/content/git/library.h"

#include <fcntl.h>
#include <linux/openat2.h>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "overlays/entry.h"

namespace carrel::git {
namespace {

// The time at which this process began, by the coarse clock that files are stamped with.
const uint64_t began_ns = []() noexcept {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return overlays::nanoseconds_of(now);
}();

// Reads a file that names a folder, as `.git` and `commondir` do.
std::optional<std::string> folder_named_in(const std::string& folder, const std::string& file,
                                           std::string_view prefix) {
  const Result<Fd> parent = open_path(folder, O_PATH | O_DIRECTORY);
  if (!parent || !overlays::look(parent->get(), file).is_file()) return std::nullopt;
  const std::string text = overlays::read_entry(parent->get(), file, 8192).value_or("");
  if (!text.starts_with(prefix)) return std::nullopt;
  const Result<std::string> named =
      absolute_path(resolve_against(folder, trim(text.substr(prefix.size()))));
  return named && exists(*named + "/.") ? std::optional(*named) : std::nullopt;
}

void give_away(const Fd& folder, const struct stat& owner) {
  for (const std::string& name :
       list_directory(folder.get()).value_or(std::vector<std::string>())) {
    struct stat status{};
    if (::fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
    if (status.st_uid == 0 && overlays::nanoseconds_of(status.st_ctim) >= began_ns &&
        (S_ISDIR(status.st_mode) || status.st_nlink == 1))
      std::ignore =
          ::fchownat(folder.get(), name.c_str(), owner.st_uid, owner.st_gid, AT_SYMLINK_NOFOLLOW);
    if (S_ISDIR(status.st_mode)) give_away(overlays::open_folder(folder.get(), name), owner);
  }
}

}  // namespace

void start() {
  static bool is_started = false;
  if (std::exchange(is_started, true)) return;
  ::git_libgit2_init();
  // As git does, pass over a home folder that cannot be read.
  const std::string settings = environment_variable("HOME").value_or("") + "/.gitconfig";
  if (::access(settings.c_str(), R_OK) != 0 && errno != ENOENT) {
    for (const int level : {GIT_CONFIG_LEVEL_GLOBAL, GIT_CONFIG_LEVEL_XDG})
      ::git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, level, "");
  }
  // A root daemon works on other users' repositories.
  ::git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0);
  // Neither changes how objects, refs or the index are stored.
  std::array extensions{"worktreeconfig", "partialclone"};
  ::git_libgit2_opts(GIT_OPT_SET_EXTENSIONS, extensions.data(), extensions.size());
}

Result<> check(int status, std::string_view action) {
  if (status >= 0) return {};
  const git_error* error = ::git_error_last();
  return fail(Code::io_error,
              concat("cannot ", action, ": ",
                     printable(error != nullptr ? error->message : "no reason was given")),
              "`git fsck` and `git status` may say more");
}

git_oid parse_id(const std::string& digits) {
  git_oid id{};
  ::git_oid_fromstrp(&id, digits.c_str());
  return id;
}

std::string format_id(const git_oid& id) {
  return to_hex({reinterpret_cast<const char*>(id.id), sizeof id.id});
}

std::vector<Setting> settings_of(git_config* config) {
  std::vector<Setting> settings;
  const auto take = [](const git_config_entry* entry, void* list) {
    static_cast<std::vector<Setting>*>(list)->push_back(
        {entry->name, entry->value != nullptr ? entry->value : "true"});
    return 0;
  };
  ::git_config_foreach(config, take, &settings);
  return settings;
}

Result<> check_format(std::span<const Setting> settings) {
  for (const Setting& each : settings) {
    if ((each.key == "extensions.objectformat" && each.value != "sha1") ||
        (each.key == "extensions.refstorage" && each.value != "files"))
      return fail(
          Code::unenforceable,
          concat("Carrel cannot read a repository with ", each.key, " = ", printable(each.value)),
          "use :rw with protect_git = false, or apply without --branch");
  }
  return {};
}

std::vector<std::string> gitlinks_of(git_index* index) {
  std::vector<std::string> paths;
  for (size_t i = 0; i < ::git_index_entrycount(index); ++i) {
    const git_index_entry* entry = ::git_index_get_byindex(index, i);
    if (entry->mode == GIT_FILEMODE_COMMIT && (paths.empty() || paths.back() != entry->path))
      paths.emplace_back(entry->path);
  }
  return paths;
}

std::optional<Location> repository_at(const std::string& work_tree) {
  const std::string own = resolve_against(work_tree, ".git");
  const std::optional<std::string> folder = exists(own + "/.")
                                                ? absolute_path(own).value_or(own)
                                                : folder_named_in(work_tree, ".git", "gitdir:");
  if (!folder) return std::nullopt;
  return Location{work_tree, *folder, folder_named_in(*folder, "commondir", "").value_or(*folder)};
}

std::optional<Location> repository_around(const std::string& folder) {
  std::optional<Location> found = repository_at(folder);
  return found || folder == "/" ? found : repository_around(parent_of(folder));
}

void give_to_owner(const std::string& folder) {
  struct stat owner{};
  const Fd top = open_resolved(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
  if (::geteuid() == 0 && ::fstat(top.get(), &owner) == 0 && owner.st_uid != 0)
    give_away(top, owner);
}

}  // namespace carrel::git
