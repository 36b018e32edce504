#include "programs/guest/hard_links.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cstdio>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "programs/guest/movable_folder.h"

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

bool would_link_differ(const std::string& path) {
  bool differs = false;
  with_second_name(path, [&](const char* second) {
    struct stat one{};
    struct stat other{};
    differs = ::lstat(path.c_str(), &one) == 0 && ::lstat(second, &other) == 0 &&
              one.st_ino != other.st_ino;
    ::unlink(second);
  });
  return differs;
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

void answer_link(const WaitingCall& waiting, const std::string& path) {
  if (!would_link_differ(path)) return waiting.let_through();
  // A local clone fails if a link's number is not the one that it saw before, but copies on EXDEV.
  if (read_file(concat("/proc/", waiting.thread(), "/comm")).value_or("") == "git\n")
    return void(waiting.finish(EXDEV));
  renew_name(path);
  waiting.let_through();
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
      status.st_nlink > 1 ||
      (!is_any_moved_ && !moved_.contains(status.st_ino) &&
       !has_lower_layer(parent_of(source.path))))
    return waiting.let_through();
  const auto destination = place_of(waiting, to, {});
  if (!destination || destination->exists() ||
      !is_rename_within_overlay(waiting.thread(), source.path, destination->path))
    return waiting.let_through();
  if (status.st_size <= kLargestQuickCopy) return answer_link(waiting, source.path);
  // The copy may take long, and the guest must go on serving.
  const pid_t helper = fork_with(0);
  if (helper < 0) waiting.finish(ENOMEM);
  if (helper != 0) return;
  answer_link(waiting, source.path);
  ::_exit(0);
}

}  // namespace carrel::guest
