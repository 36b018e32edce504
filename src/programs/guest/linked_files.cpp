#include "programs/guest/linked_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "programs/guest/local_clone.h"
#include "programs/guest/movable_folder.h"
#include "programs/guest/spare_name.h"

namespace carrel::guest {
namespace {

// A child process copies a larger file, but what its search finds is then lost.
constexpr off_t kLargestInlineCopy = off_t{32} << 20U;

bool is_linked_file(const struct stat& status) {
  return S_ISREG(status.st_mode) && status.st_nlink > 1;
}

bool is_same_file(const struct stat& one, const struct stat& other) {
  return one.st_ino == other.st_ino && one.st_dev == other.st_dev;
}

// The guest has more rights than the caller, so no link may lead it out of the mount.
Fd open_folder_in(const Fd& top, const std::string& path) {
  return open_resolved(top.get(), "./" + path, O_RDONLY | O_DIRECTORY,
                       RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

// Reads only the folders, because a stat of each file through the overlay takes far longer.
void each_file(const Fd& top, const std::function<void(ino_t, const std::string&)>& visit) {
  for (std::vector<std::string> folders{""}; !folders.empty();) {
    const std::string folder = std::move(folders.back());
    folders.pop_back();
    const Fd opened = open_folder_in(top, folder);
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(
        opened ? ::opendir(path_of(opened.get()).c_str()) : nullptr, ::closedir);
    while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
      const std::string_view name = entry->d_name;
      if (name == "." || name == "..") continue;
      const bool is_unknown = entry->d_type == DT_UNKNOWN;
      if (entry->d_type == DT_DIR || is_unknown) folders.push_back(concat(folder, name, "/"));
      if (entry->d_type == DT_REG || is_unknown) visit(entry->d_ino, concat(folder, name));
    }
  }
}

// Makes `path` a name of the file `name` in `folder`, if it is still one of `original`.
int relink(const Fd& folder, const std::string& name, const struct stat& original, const Fd& top,
           const std::string& mount, const std::string& path) {
  const std::string whole = resolve_against(mount, path);
  const Fd parent = open_folder_in(top, path_within(parent_of(whole), mount));
  const std::string other = name_of(whole);
  struct stat status{};
  if (::fstatat(parent.get(), other.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
      !is_same_file(status, original))
    return 0;
  return with_spare_name(whole, [&](const std::string& spare) {
    if (::linkat(folder.get(), name.c_str(), parent.get(), spare.c_str(), 0) != 0) return errno;
    if (::renameat(parent.get(), spare.c_str(), parent.get(), other.c_str()) == 0) return 0;
    const int error = errno;
    ::unlinkat(parent.get(), spare.c_str(), 0);
    return error;
  });
}

const Zone* review_mount_at(std::span<const Zone> zones, const std::string& path) {
  const Zone* zone = zone_at(zones, path);
  return zone != nullptr && zone->is_overlay && zone->access == Access::writable ? zone : nullptr;
}

struct ChangedFile {
  std::string path;
  off_t size = 0;
};

// The file that the call is about to change, unless it plainly has no other name.
std::optional<ChangedFile> find_linked_target(const WaitingCall& waiting) {
  if (changes_an_open_file(waiting)) {
    const std::optional<struct stat> seen = stat_descriptor(waiting, 0);
    if (!seen || !is_linked_file(*seen)) return std::nullopt;
    return ChangedFile{folder_of(waiting, 0), seen->st_size};
  }
  const PathCall* call = find_path_call(waiting.number());
  const auto first = call != nullptr ? first_argument(waiting, *call) : std::nullopt;
  if (!first || !changes_the_file_itself(first->act)) return std::nullopt;
  const std::optional<struct stat> seen = quick_stat(waiting, *first);
  // Git links only objects, which never change, and fails if one gets another inode number.
  if ((seen && !is_linked_file(*seen)) || (first->act == Act::link_to && is_git(waiting.thread())))
    return std::nullopt;
  const std::optional<Place> place = place_of(waiting, *first, {});
  if (!place) return std::nullopt;
  return ChangedFile{place->path, seen ? seen->st_size : 0};
}

}  // namespace

void LinkedFiles::prepare(const WaitingCall& waiting, std::span<const Zone> zones,
                          const std::function<void()>& answer) {
  if (std::ranges::none_of(zones, &Zone::is_overlay)) return answer();
  const std::optional<ChangedFile> file = find_linked_target(waiting);
  if (!file || review_mount_at(zones, file->path) == nullptr) return answer();
  // After any other failure, the call itself gives the reason.
  const auto copy_and_answer = [&] {
    const int error = copy_up(zones, file->path);
    is_out_of_room(error) ? void(waiting.finish(error)) : answer();
  };
  file->size > kLargestInlineCopy ? waiting.answer_in_child(copy_and_answer) : copy_and_answer();
}

int LinkedFiles::copy_up(std::span<const Zone> zones, const std::string& path) {
  const Zone* mount = review_mount_at(zones, path);
  if (mount == nullptr || path == mount->path) return 0;
  const Fd top = open_path(mount->path, O_PATH | O_DIRECTORY).value_or(Fd());
  const Fd folder = open_folder_in(top, path_within(parent_of(path), mount->path));
  const std::string name = name_of(path);
  struct stat original{};
  if (::fstatat(folder.get(), name.c_str(), &original, AT_SYMLINK_NOFOLLOW) != 0 ||
      !is_linked_file(original))
    return 0;
  struct stat copy = original;
  if (const int error = copy_to_upper(folder.get(), name, copy, mount->has_foreign_files))
    return error;
  if (is_same_file(copy, original)) return 0;
  const auto [first, last] = search_for(original, *mount, top).names.equal_range(original.st_ino);
  for (const auto& [number, other] : std::ranges::subrange(first, last)) {
    if (review_mount_at(zones, resolve_against(mount->path, other)) != mount) continue;
    if (const int error = relink(folder, name, original, top, mount->path, other);
        is_out_of_room(error))
      return error;
  }
  return 0;
}

const LinkedFiles::Search& LinkedFiles::search_for(const struct stat& file, const Zone& mount,
                                                   const Fd& top) {
  Search& search = searches_[mount.path];
  // Giving a file another name changes its ctime.
  if (std::tie(file.st_ctim.tv_sec, file.st_ctim.tv_nsec) <
      std::tie(search.began.tv_sec, search.began.tv_nsec))
    return search;
  search = {};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &search.began);
  // The name that was just copied up no longer shows the file's number.
  std::vector<ino_t> numbers{file.st_ino};
  each_file(top, [&](ino_t number, const std::string&) { numbers.push_back(number); });
  std::ranges::sort(numbers);
  if (std::ranges::adjacent_find(numbers) == numbers.end()) return search;
  each_file(top, [&](ino_t number, const std::string& path) {
    if (std::ranges::equal_range(numbers, number).size() > 1) search.names.emplace(number, path);
  });
  return search;
}

}  // namespace carrel::guest
