#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/fd.h"
#include "lib/base/result.h"

namespace carrel {

// Every descriptor is opened close-on-exec.
Result<Fd> open_at(int directory, const std::string& path, int flags, mode_t mode = 0);
Result<Fd> open_path(const std::string& path, int flags, mode_t mode = 0);
// openat2(2), with RESOLVE_ flags in `resolve`. On failure, returns an empty Fd and sets errno.
Fd open_resolved(int directory, const std::string& path, int flags, uint64_t resolve);

// Blocks until there is at least one byte, even if `fd` is non-blocking. Returns zero at the end of
// the file.
Result<size_t> read_some(int fd, char* buffer, size_t size);

// Blocks until all is written, even if `fd` is non-blocking. Returns 0 or an errno value.
int write_fully(int fd, std::string_view bytes);

// Fails with too_large if there are more than `limit` bytes.
Result<std::string> read_to_end(int fd, size_t limit);
Result<std::string> read_file(const std::string& path, size_t limit = size_t{64} << 20U);

// For files of /proc and cgroups, which exist already and take a value in a single write.
Result<> write_setting(const std::string& path, std::string_view value);

// Replaces the file atomically: readers see the old content or the new, never a part.
Result<> replace_file(const std::string& path, std::string_view content, mode_t mode);

Result<> make_directories(const std::string& path, mode_t mode);

// Returns the names sorted, without "." and "..".
Result<std::vector<std::string>> list_directory(int directory);
Result<std::vector<std::string>> list_directory(const std::string& path);
// Like list_directory(), but a folder that cannot be listed counts as empty.
std::vector<std::string> names_in(const std::string& folder);
// The names of its folders alone, which takes no stat for each entry.
std::set<std::string> folders_in(const std::string& folder);

Result<std::string> read_link(int directory, const std::string& path);

// Removes a tree of any depth and any modes without following a link. A missing tree is no error.
Result<> remove_tree(const std::string& path);

// Waits until all that was written to the file system that holds `folder` is on disk.
Result<> sync_file_system(const std::string& folder);

bool exists(const std::string& path);

// Returns zero for an empty descriptor.
ino_t inode_of(const Fd& file);

// Returns /proc/self/fd/N[/CHILD], a path that reopens `descriptor` or reaches `child` inside it.
std::string path_of(int descriptor, std::string_view child = {});

// Both ignore trailing slashes, as dirname(1) and basename(1) do.
std::string parent_of(std::string_view path);
std::string name_of(std::string_view path);

// `path` itself if it is absolute, else `path` beneath `directory`.
std::string resolve_against(std::string_view directory, std::string_view path);

// Makes `path` absolute, and resolves its symbolic links if the file exists.
Result<std::string> absolute_path(const std::string& path);

// A file that is written under a temporary name and renamed by commit(). If it is never committed,
// the destructor removes it.
class PendingFile {
 public:
  static Result<PendingFile> create(int directory, const std::string& name, mode_t mode);
  PendingFile(PendingFile&&) = default;
  PendingFile& operator=(PendingFile&&) = delete;
  ~PendingFile();

  int fd() const { return file_.get(); }
  Result<> commit();

 private:
  PendingFile(int directory, std::string name, std::string temporary, Fd file);

  int directory_;
  std::string name_;
  std::string temporary_;
  Fd file_;
};
// A new name for a file that is being written, and the test for such a name.
std::string pending_name();
bool is_pending_name(std::string_view name);

}  // namespace carrel
