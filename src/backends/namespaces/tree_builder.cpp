#include "backends/namespaces/tree_builder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::local {

Result<> TreeBuilder::folder(std::string_view path, mode_t mode, uint32_t owner) const {
  const std::string full = concat(root_, path == "/" ? "" : path);
  if (exists(full)) return {};
  if (path.size() > 1) CARREL_CHECK(folder(parent_of(path)));
  if (::mkdir(full.c_str(), 0700) != 0) return fail_errno("make", full);
  CARREL_CHECK(own(full, owner));
  if (::chmod(full.c_str(), mode) != 0) return fail_errno("set the mode of", full);
  return {};
}

Result<> TreeBuilder::file(std::string_view path, std::string_view content, mode_t mode) const {
  CARREL_CHECK(folder(parent_of(path)));
  const std::string full = concat(root_, path);
  const Fd made(::open(full.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!made) return errno == EEXIST ? Result<>() : fail_errno("make", full);
  if (const int error = write_fully(made.get(), content)) return fail_errno("write", full, error);
  if (::fchmod(made.get(), mode) != 0) return fail_errno("set the mode of", full);
  return own(full, 0);
}

Result<> TreeBuilder::link(std::string_view path, std::string_view target) const {
  CARREL_CHECK(folder(parent_of(path)));
  const std::string full = concat(root_, path);
  if (::symlink(std::string(target).c_str(), full.c_str()) == 0) return own(full, 0);
  return errno == EEXIST ? Result<>() : fail_errno("make", full);
}

Result<> TreeBuilder::share(const std::string& path) const {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0 || (status.st_mode & S_IROTH) == 0) return {};
  if (S_ISLNK(status.st_mode)) {
    const auto target = read_link(AT_FDCWD, path);
    return target ? link(path, *target) : Result<>();
  }
  if (S_ISREG(status.st_mode)) {
    const auto content = read_file(path);
    if (!content || content->contains("PRIVATE KEY-----")) return {};
    return file(path, *content, status.st_mode & 0755U);
  }
  if (!S_ISDIR(status.st_mode) || (status.st_mode & S_IXOTH) == 0) return {};
  CARREL_CHECK(folder(path));
  for (const std::string& name : names_in(path)) CARREL_CHECK(share(resolve_against(path, name)));
  return {};
}

bool TreeBuilder::has(const std::string& path) const {
  const std::string real = absolute_path(path).value_or("");
  return is_within(real, "/usr") ? exists(real) : is_within(real, "/etc") && exists(root_ + real);
}

Result<> TreeBuilder::own(const std::string& full, uint32_t owner) const {
  if (::lchown(full.c_str(), ids_.host_uid(owner), ids_.host_gid(owner)) == 0) return {};
  return fail_errno("set the owner of", full);
}

}  // namespace carrel::local
