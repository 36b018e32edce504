#include "programs/guest/hard_links.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cstdio>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "programs/guest/local_clone.h"
#include "programs/guest/overlay_paths.h"
#include "programs/guest/spare_name.h"

namespace carrel::guest {
namespace {

constexpr size_t kMostMovedFiles = 4096;
constexpr off_t kLargestQuickCopy = off_t{1} << 20U;

// Overlayfs gives a folder that is in several layers a link count of 1. The change of nothing
// copies the folder up, as the waiting call would.
bool has_lower_layer(const std::string& folder) {
  struct stat status{};
  return ::chown(folder.c_str(), static_cast<uid_t>(-1), static_cast<gid_t>(-1)) != 0 ||
         ::stat(folder.c_str(), &status) != 0 || status.st_nlink == 1;
}

// Runs `step` while the file has a second name, which it is given.
void with_second_name(const std::string& path, const std::function<void(const char*)>& step) {
  with_spare_name(path, [&](const std::string& spare) {
    const std::string second = resolve_against(parent_of(path), spare);
    if (::link(path.c_str(), second.c_str()) != 0) return errno;
    step(second.c_str());
    return 0;
  });
}

ino_t number_of(const char* path) {
  struct stat status{};
  return ::lstat(path, &status) == 0 ? status.st_ino : 0;
}

// The inode number that a new link would show. This copies the file up.
ino_t number_of_link_to(const std::string& path) {
  ino_t number = number_of(path.c_str());
  with_second_name(path, [&](const char* second) {
    number = number_of(second);
    ::unlink(second);
  });
  return number;
}

// It takes two steps, because the kernel refuses to rename one name of a file over another.
void renew_name(const std::string& path) {
  with_second_name(path, [&](const char* second) {
    if (::unlink(path.c_str()) != 0 ||
        (::renameat2(AT_FDCWD, second, AT_FDCWD, path.c_str(), RENAME_NOREPLACE) != 0 &&
         errno == EEXIST))
      ::unlink(second);
  });
}

void prepare_link(const std::string& path) {
  const ino_t number = number_of_link_to(path);
  if (number != number_of(path.c_str())) renew_name(path);
}

void prepare_links_in(const std::string& folder) {
  for (const std::string& name : names_in(folder)) {
    const std::string path = resolve_against(folder, name);
    struct stat status{};
    if (::lstat(path.c_str(), &status) != 0) continue;
    if (S_ISREG(status.st_mode)) prepare_link(path);
    if (S_ISDIR(status.st_mode)) prepare_links_in(path);
  }
}

}  // namespace

void HardLinks::note_rename(const WaitingCall& waiting, const PathCall& call) {
  const auto note = [&](const PathArgument& argument) {
    const std::string path = waiting.read_path(argument.path).value_or("");
    note_move(path.starts_with('/') ? concat("/proc/", waiting.thread(), "/root", path)
                                    : concat(folder_of(waiting, argument.folder), "/", path));
  };
  if (is_any_moved_) return;
  note(call.first);
  if (call.number == SYS_renameat2 && (waiting.argument(4) & RENAME_EXCHANGE) != 0)
    note(call.second);
}

bool HardLinks::is_start_of_clone(const WaitingCall& waiting, const PathArgument& renamed) const {
  return waiting.thread() != last_clone_ &&
         waiting.read_path(renamed.path).value_or("").ends_with(kGitConfigLock) &&
         is_git(waiting.thread());
}

void HardLinks::prepare_clone(const WaitingCall& waiting, const std::string& renamed) {
  std::vector<std::string> folders = objects_of_local_clone(waiting.thread());
  std::erase_if(folders, [&](const std::string& folder) {
    return !is_rename_within_overlay(waiting.thread(), folder, renamed);
  });
  if (folders.empty()) return waiting.let_through();
  last_clone_ = waiting.thread();
  waiting.answer_in_child([&] {
    for (const std::string& folder : folders) prepare_links_in(folder);
    waiting.let_through();
  });
}

void HardLinks::note_move(const std::string& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0 || S_ISLNK(status.st_mode) || !is_in_overlay(path))
    return;
  if (S_ISDIR(status.st_mode)) {
    is_any_moved_ = is_any_moved_ || has_lower_layer(path);
  } else if (has_lower_layer(parent_of(path))) {
    moved_.insert(status.st_ino);
    is_any_moved_ = is_any_moved_ || moved_.size() > kMostMovedFiles;
  }
  if (is_any_moved_) moved_.clear();
}

void HardLinks::allow(const WaitingCall& waiting, const Place& source, const PathArgument& to,
                      const Zone* zone) const {
  struct stat status{};
  // Package managers link programs that are in use, whose names must not vanish even for a moment.
  if ((zone != nullptr ? !zone->is_overlay : is_within(source.path, "/usr")) ||
      ::lstat(source.path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      (!is_any_moved_ && !moved_.contains(status.st_ino) &&
       !has_lower_layer(parent_of(source.path))))
    return waiting.let_through();
  const bool is_for_git = is_git(waiting.thread());
  // A file with several names keeps no lower number after a copy-up.
  if (status.st_nlink > 1 && !is_for_git) return waiting.let_through();
  const auto destination = place_of(waiting, to, {});
  if (!destination || destination->exists() ||
      !is_rename_within_overlay(waiting.thread(), source.path, destination->path))
    return waiting.let_through();
  const auto answer = [&] {
    if (is_for_git && number_of_link_to(source.path) != status.st_ino)
      return void(waiting.finish(EXDEV));
    if (!is_for_git) prepare_link(source.path);
    waiting.let_through();
  };
  status.st_size <= kLargestQuickCopy ? answer() : waiting.answer_in_child(answer);
}

}  // namespace carrel::guest
