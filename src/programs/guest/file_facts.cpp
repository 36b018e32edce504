#include "programs/guest/file_facts.h"
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <array>
#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::guest {
namespace {

// E2B's own sandboxes store labels under this attribute prefix, so programs look for them there.
constexpr std::string_view kLabelPrefix = "user.e2b.";

std::vector<std::string> label_attributes(const std::string& path) {
  std::array<char, 16384> buffer;
  const ssize_t size = ::listxattr(path.c_str(), buffer.data(), buffer.size());
  std::vector<std::string> names;
  for (const std::string_view name :
       split({buffer.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))}, '\0')) {
    if (name.starts_with(kLabelPrefix)) names.emplace_back(name);
  }
  return names;
}

std::vector<NamedText> labels_of(const std::string& path) {
  std::vector<NamedText> labels;
  // This buffer's size caps all the values together, which keeps a record small whatever a workload
  // has set.
  std::array<char, 16384> buffer;
  size_t room = buffer.size();
  for (const std::string& name : label_attributes(path)) {
    const ssize_t size = ::getxattr(path.c_str(), name.c_str(), buffer.data(), room);
    if (size < 0 || static_cast<size_t>(size) > room) continue;
    room -= static_cast<size_t>(size);
    labels.push_back(
        {name.substr(kLabelPrefix.size()), {buffer.data(), static_cast<size_t>(size)}});
  }
  return labels;
}

}  // namespace

Result<wire::FileFacts> FileDescriber::describe(const std::string& path) const {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return fail_errno("look at", path);
  std::optional<std::string> target;
  if (S_ISLNK(status.st_mode)) {
    const bool leads_somewhere = ::stat(path.c_str(), &status) == 0;
    CARREL_TRY(target, leads_somewhere ? absolute_path(path) : read_link(AT_FDCWD, path));
  }
  const int64_t modified_ms = (status.st_mtim.tv_sec * 1000) + (status.st_mtim.tv_nsec / 1'000'000);
  return wire::FileFacts{.path = path,
                         .mode = status.st_mode,
                         .size = static_cast<uint64_t>(status.st_size),
                         .owner = name_for(users_, status.st_uid).substr(0, 256),
                         .group = name_for(groups_, status.st_gid).substr(0, 256),
                         .modified_ms = static_cast<uint64_t>(std::max<int64_t>(modified_ms, 0)),
                         .link_target = std::move(target),
                         .labels = labels_of(path)};
}

Result<> replace_labels(int file, std::span<const NamedText> labels, const std::string& path) {
  for (const std::string& name : label_attributes(path_of(file))) {
    if (::fremovexattr(file, name.c_str()) != 0) return fail_errno("set the metadata of", path);
  }
  for (const auto& [name, value] : labels) {
    if (::fsetxattr(file, concat(kLabelPrefix, name).c_str(), value.data(), value.size(), 0) == 0)
      continue;
    // A file system reports ENOSPC when a file has no room for more attributes, even if the disk is
    // empty.
    if (errno != ENOSPC) return fail_errno("set the metadata of", path);
    return fail(Code::too_large,
                concat("the file system has no room for the metadata of ", quote(path)),
                "give the file less of it");
  }
  return {};
}

}  // namespace carrel::guest
