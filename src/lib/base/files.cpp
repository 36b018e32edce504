#include "lib/base/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <memory>

#include "lib/base/system.h"
#include "lib/base/text.h"

namespace carrel {
namespace {

// Whether to retry a read or write that has just failed. After EAGAIN, waits until `fd` is ready.
bool ready_to_retry(int fd, short event) {
  if (errno != EAGAIN) return errno == EINTR;
  pollfd watched{.fd = fd, .events = event, .revents = 0};
  return ::poll(&watched, 1, -1) >= 0 || errno == EINTR;
}

std::string_view without_trailing_slashes(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

Result<Fd> open_for_removal(int parent, const std::string& name) {
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
  auto directory = open_at(parent, name, kFlags);
  if (!directory && directory.error().code == Code::forbidden) {
    if (::fchmodat(parent, name.c_str(), 0700, AT_SYMLINK_NOFOLLOW) != 0) return directory;
    directory = open_at(parent, name, kFlags);
  }
  struct stat status{};
  if (directory && ::fstat(directory->get(), &status) == 0 && (status.st_mode & 0700U) != 0700U) {
    ::fchmod(directory->get(), 0700);
  }
  return directory;
}

}  // namespace

ino_t inode_of(const Fd& file) {
  struct stat status{};
  return ::fstat(file.get(), &status) == 0 ? status.st_ino : 0;
}

Result<Fd> open_at(int directory, const std::string& path, int flags, mode_t mode) {
  Fd file(::openat(directory, path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode));
  if (!file) return fail_errno("open", path);
  return file;
}

Fd open_resolved(int directory, const std::string& path, int flags, uint64_t resolve) {
  const open_how how{
      .flags = static_cast<uint64_t>(flags | O_CLOEXEC), .mode = 0, .resolve = resolve};
  return Fd(static_cast<int>(::syscall(SYS_openat2, directory, path.c_str(), &how, sizeof how)));
}

Result<Fd> open_path(const std::string& path, int flags, mode_t mode) {
  return open_at(AT_FDCWD, path, flags, mode);
}

Result<size_t> read_some(int fd, char* buffer, size_t size) {
  for (;;) {
    const ssize_t count = ::read(fd, buffer, size);
    if (count >= 0) return static_cast<size_t>(count);
    if (!ready_to_retry(fd, POLLIN)) return fail_errno("read");
  }
}

int write_fully(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
    } else if (!ready_to_retry(fd, POLLOUT)) {
      return errno;
    }
  }
  return 0;
}

Result<std::string> read_to_end(int fd, size_t limit) {
  std::string content;
  std::array<char, 8192> buffer;
  for (;;) {
    CARREL_TRY(const size_t count, read_some(fd, buffer.data(), buffer.size()));
    if (count == 0) return content;
    content.append(buffer.data(), count);
    if (content.size() > limit) return fail(Code::too_large, concat("over ", limit, " bytes"));
  }
}

Result<std::string> read_file(const std::string& path, size_t limit) {
  CARREL_TRY(const Fd file, open_path(path, O_RDONLY));
  auto content = read_to_end(file.get(), limit);
  if (!content) content.error().message = concat(quote(path), ": ", content.error().message);
  return content;
}

Result<> write_setting(const std::string& path, std::string_view value) {
  CARREL_TRY(const Fd file, open_path(path, O_WRONLY));
  if (::write(file.get(), value.data(), value.size()) < 0) return fail_errno("write", path);
  return {};
}

Result<> replace_file(const std::string& path, std::string_view content, mode_t mode) {
  CARREL_TRY(const Fd directory, open_path(parent_of(path), O_PATH | O_DIRECTORY));
  CARREL_TRY(PendingFile file, PendingFile::create(directory.get(), name_of(path), mode));
  if (const int error = write_fully(file.fd(), content)) return fail_errno("write", path, error);
  if (::fsync(file.fd()) != 0) return fail_errno("write", path);
  return file.commit();
}

Result<> make_directories(const std::string& path, mode_t mode) {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0) {
    return S_ISDIR(status.st_mode) ? Result<>() : fail_errno("make the folder", path, ENOTDIR);
  }
  if (errno != ENOENT) return fail_errno("make the folder", path);
  if (const std::string parent = parent_of(path); parent != path) {
    CARREL_CHECK(make_directories(parent, mode));
  }
  if (::mkdir(path.c_str(), mode) != 0 && errno != EEXIST) {
    return fail_errno("make the folder", path);
  }
  return {};
}

Result<std::vector<std::string>> list_directory(int directory) {
  std::vector<std::string> names;
  alignas(dirent64) std::array<char, 8192> buffer;
  ::lseek(directory, 0, SEEK_SET);
  for (;;) {
    const ssize_t filled = ::getdents64(directory, buffer.data(), buffer.size());
    if (filled < 0) return fail_errno("list a folder");
    if (filled == 0) break;
    for (ssize_t offset = 0; offset < filled;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer.data() + offset);
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
      offset += entry->d_reclen;
    }
  }
  std::ranges::sort(names);
  return names;
}

Result<std::vector<std::string>> list_directory(const std::string& path) {
  CARREL_TRY(const Fd directory, open_path(path, O_RDONLY | O_DIRECTORY));
  return list_directory(directory.get());
}

std::vector<std::string> names_in(const std::string& folder) {
  return list_directory(folder).value_or(std::vector<std::string>());
}

std::set<std::string> folders_in(const std::string& folder) {
  std::set<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(folder.c_str()), ::closedir);
  while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
    struct stat status{};
    if (entry->d_type == DT_UNKNOWN)
      ::lstat(resolve_against(folder, entry->d_name).c_str(), &status);
    if (entry->d_type == DT_DIR || S_ISDIR(status.st_mode)) names.insert(entry->d_name);
  }
  names.erase(".");
  names.erase("..");
  return names;
}

Result<std::string> read_link(int directory, const std::string& path) {
  std::array<char, PATH_MAX> buffer;
  const ssize_t length = ::readlinkat(directory, path.c_str(), buffer.data(), buffer.size());
  if (length < 0) return fail_errno("read the link", path);
  return std::string(buffer.data(), static_cast<size_t>(length));
}

Result<> remove_tree(const std::string& path) {
  auto start = open_path(parent_of(path), O_PATH | O_DIRECTORY);
  if (!start && start.error().code == Code::not_found) return {};
  CARREL_TRY(Fd current, std::move(start));
  // The walk holds one descriptor and climbs through "..", because a sandbox can nest folders
  // deeper than any limit on open files. Each climb must arrive at the inode that we descended
  // from, or a folder moved meanwhile could lead us out of the tree.
  std::vector<ino_t> ancestors;
  std::vector<std::vector<std::string>> pending{{name_of(path)}};
  while (!pending.front().empty()) {
    if (pending.back().empty()) {
      pending.pop_back();
      CARREL_TRY(current, open_at(current.get(), "..", O_PATH | O_DIRECTORY));
      if (inode_of(current) != ancestors.back()) return fail_errno("remove", path, ESTALE);
      ancestors.pop_back();
      const std::string& emptied = pending.back().back();
      if (::unlinkat(current.get(), emptied.c_str(), AT_REMOVEDIR) != 0) {
        return fail_errno("remove", emptied);
      }
      pending.back().pop_back();
      continue;
    }
    const std::string name = pending.back().back();
    if (::unlinkat(current.get(), name.c_str(), 0) == 0 || errno == ENOENT) {
      pending.back().pop_back();
      continue;
    }
    if (errno != EISDIR) return fail_errno("remove", name);
    ancestors.push_back(inode_of(current));
    CARREL_TRY(current, open_for_removal(current.get(), name));
    CARREL_TRY(auto children, list_directory(current.get()));
    pending.push_back(std::move(children));
  }
  return {};
}

Result<> sync_file_system(const std::string& folder) {
  CARREL_TRY(const Fd opened, open_path(folder, O_RDONLY | O_DIRECTORY));
  if (::syncfs(opened.get()) != 0) return fail_errno("write to the disk that holds", folder);
  return {};
}

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

std::string path_of(int descriptor, std::string_view child) {
  return concat("/proc/self/fd/", descriptor, child.empty() ? "" : "/", child);
}

std::string parent_of(std::string_view path) {
  path = without_trailing_slashes(path);
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(without_trailing_slashes(path.substr(0, slash + 1)));
}

std::string name_of(std::string_view path) {
  path = without_trailing_slashes(path);
  return std::string(path.substr(path.rfind('/') + 1));
}

std::string resolve_against(std::string_view directory, std::string_view path) {
  if (path.starts_with('/')) return std::string(path);
  return concat(directory, directory.ends_with('/') ? "" : "/", path);
}

Result<std::string> absolute_path(const std::string& path) {
  std::array<char, PATH_MAX> buffer;
  if (::realpath(path.c_str(), buffer.data()) != nullptr) return buffer.data();
  if (path.starts_with('/')) return path;
  if (::getcwd(buffer.data(), buffer.size()) == nullptr) {
    return fail_errno("find the current folder");
  }
  return resolve_against(buffer.data(), path);
}

PendingFile::PendingFile(int directory, std::string name, std::string temporary, Fd file)
    : directory_(directory),
      name_(std::move(name)),
      temporary_(std::move(temporary)),
      file_(std::move(file)) {}

Result<PendingFile> PendingFile::create(int directory, const std::string& name, mode_t mode) {
  std::string temporary = pending_name();
  Fd file(::openat(directory, temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file) return fail_errno("write", name);
  return PendingFile(directory, name, std::move(temporary), std::move(file));
}

std::string pending_name() { return ".carrel-" + random_id(); }

bool is_pending_name(std::string_view name) {
  return name.size() == 24 && name.starts_with(".carrel-") && from_hex(name.substr(8));
}

PendingFile::~PendingFile() {
  if (file_) ::unlinkat(directory_, temporary_.c_str(), 0);
}

Result<> PendingFile::commit() {
  // Network file systems report a failed write only when a descriptor of the file is closed.
  const int copy = ::dup(file_.get());
  if (copy < 0 || ::close(copy) != 0 ||
      ::renameat(directory_, temporary_.c_str(), directory_, name_.c_str()) != 0) {
    return fail_errno("write", name_);
  }
  file_.reset();
  return {};
}

}  // namespace carrel
