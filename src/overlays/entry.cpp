#include "overlays/entry.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <climits>

#include "lib/base/bulk.h"
#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::overlays {
namespace {

std::optional<uint64_t> take_stored_number(std::string_view& line) {
  const size_t space = line.find(' ');
  if (space == std::string_view::npos) return std::nullopt;
  const std::optional<uint64_t> number = parse_unsigned(line.substr(0, space));
  line.remove_prefix(space + 1);
  return number;
}

}  // namespace

std::string format_entry(const Entry& entry) {
  return concat(entry.mode, " ", entry.inode, " ", entry.size, " ", entry.changed_ns, " ");
}

std::optional<Entry> parse_entry(std::string_view& line) {
  std::array<uint64_t, 4> numbers{};
  for (uint64_t& number : numbers) {
    const std::optional<uint64_t> parsed = take_stored_number(line);
    if (!parsed) return std::nullopt;
    number = *parsed;
  }
  return Entry{static_cast<uint32_t>(numbers[0]), numbers[1], numbers[2], numbers[3]};
}

std::optional<bool> parse_flag(std::string_view& line) {
  const std::optional<uint64_t> number = take_stored_number(line);
  return number ? std::optional(*number != 0) : std::nullopt;
}

uint64_t nanoseconds_of(const timespec& time) noexcept {
  return (static_cast<uint64_t>(time.tv_sec) * 1'000'000'000) + static_cast<uint64_t>(time.tv_nsec);
}

std::string child_path(std::string_view folder, std::string_view name) {
  return concat(folder, folder.empty() || name.empty() ? "" : "/", name);
}

std::string folder_of(std::string_view path) {
  return std::string(path.substr(0, path.contains('/') ? path.rfind('/') : 0));
}

Fd open_beneath(int top, const std::string& path, int flags) {
  return open_resolved(top, path.empty() ? "." : path, flags | O_NOFOLLOW,
                       RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

Fd open_folder(int top, const std::string& path) {
  return open_beneath(top, path, O_RDONLY | O_DIRECTORY);
}

Entry look(int top, const std::string& path) {
  const bool is_deep = path.contains('/');
  const Fd place = is_deep ? open_beneath(top, path, O_PATH) : Fd();
  struct stat status{};
  if (::fstatat(is_deep ? place.get() : top, is_deep ? "" : path.c_str(), &status,
                AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) != 0)
    return {};
  return {status.st_mode, status.st_ino, static_cast<uint64_t>(status.st_size),
          nanoseconds_of(status.st_ctim)};
}

Entry entry_at(const std::string& path) {
  const Result<Fd> parent = open_path(parent_of(path), O_PATH | O_DIRECTORY);
  return parent ? look(parent->get(), name_of(path)) : Entry();
}

Result<Fd> open_file(int top, const std::string& path) {
  Fd file = open_beneath(top, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!file) return fail_errno("read", path);
  if (!look(file.get(), "").is_file()) return fail_errno("read", path, EINVAL);
  return file;
}

Result<std::string> read_entry(int top, const std::string& path, size_t limit) {
  if (look(top, path).is_link()) return read_link(open_beneath(top, path, O_PATH).get(), "");
  CARREL_TRY(const Fd file, open_file(top, path));
  return read_to_end(file.get(), limit);
}

bool has_same_bytes(int one_folder, const std::string& one, int other_folder,
                    const std::string& other) {
  if (look(one_folder, one).is_link() || look(other_folder, other).is_link())
    return read_entry(one_folder, one, PATH_MAX).value_or("") ==
           read_entry(other_folder, other, PATH_MAX).value_or("/");
  const Result<Fd> first = open_file(one_folder, one);
  const Result<Fd> second = open_file(other_folder, other);
  std::array<std::array<char, size_t{32} << 10U>, 2> buffers;
  while (first && second) {
    const ssize_t count = ::read(first->get(), buffers[0].data(), buffers[0].size());
    if (count < 0 || ::read(second->get(), buffers[1].data(), buffers[1].size()) != count ||
        !std::equal(buffers[0].begin(), buffers[0].begin() + count, buffers[1].begin()))
      return false;
    if (count == 0) return true;
  }
  return false;
}

Result<> copy_content(const Fd& from, const Fd& to, std::string_view path) {
  if (::ioctl(to.get(), FICLONE, from.get()) == 0) return {};
  CARREL_CHECK(send_from_file(from.get(), to.get(), look(from.get(), "").size, path));
  return {};
}

Result<> write_own_file(int folder, const std::string& name, std::string_view content) {
  CARREL_TRY(PendingFile file, PendingFile::create(folder, name, 0600));
  if (const int error = write_fully(file.fd(), content)) return fail_errno("write", name, error);
  return file.commit();
}

bool is_opaque(const Fd& folder) {
  char value = 0;
  return ::fgetxattr(folder.get(), kOpaqueAttribute, &value, 1) == 1 && value == 'y';
}

Result<> set_opaque(const Fd& folder, bool opaque) {
  if (opaque ? ::fsetxattr(folder.get(), kOpaqueAttribute, "y", 1, 0) == 0
             : ::fremovexattr(folder.get(), kOpaqueAttribute) == 0 || errno == ENODATA)
    return {};
  return fail_errno("mark a folder");
}

bool make_whiteout(int folder, const std::string& name) {
  return ::mknodat(folder, name.c_str(), S_IFCHR, 0) == 0;
}

Result<> allow_whiteouts(const Fd& folder) {
  if (::fsetxattr(folder.get(), "user.overlay.origin", "", 0, XATTR_CREATE) == 0 || errno == EEXIST)
    return {};
  return fail_errno("mark a folder");
}

}  // namespace carrel::overlays
