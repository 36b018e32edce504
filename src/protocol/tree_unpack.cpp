#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "lib/base/bulk.h"
#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "protocol/codec.h"
#include "protocol/frame.h"
#include "protocol/tree.h"
#include "protocol/tree_entry.h"

namespace carrel::wire {
namespace {

constexpr size_t kLargestEntry = 8192;

bool is_single_name(std::string_view name) {
  return !name.empty() && name != "." && name != ".." &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
}

void set_time(int fd, const TreeEntry& entry) {
  const std::array<timespec, 2> times{{{.tv_sec = 0, .tv_nsec = UTIME_OMIT},
                                       {.tv_sec = static_cast<time_t>(entry.modified_seconds),
                                        .tv_nsec = entry.modified_nanoseconds}}};
  // A file system that keeps no times is no reason to fail the copy.
  ::futimens(fd, times.data());
}

class Unpacker {
 public:
  Unpacker(const ByteSource& source, const Bypass& bypass) : source_(source), bypass_(bypass) {}

  Result<> unpack_root(const std::string& destination, const std::string& source_name) {
    CARREL_TRY(const TreeEntry root, next_entry());
    const bool is_folder = root.type == TreeEntry::Type::folder;
    if (!is_folder && (root.type != TreeEntry::Type::file || source_name == "."))
      return malformed();
    struct stat status{};
    const bool found = ::stat(destination.c_str(), &status) == 0;
    const bool into_folder = found ? S_ISDIR(status.st_mode) : destination.ends_with('/');
    // The user named the destination, so a link there is followed, as cp does.
    CARREL_TRY(const std::string resolved, absolute_path(destination));
    const std::string folder = into_folder ? resolved : parent_of(resolved);
    const std::string name = into_folder ? source_name : name_of(resolved);
    CARREL_CHECK(make_directories(folder, 0777));
    CARREL_TRY(const Fd parent, open_path(folder, O_PATH | O_DIRECTORY));
    if (auto placed = place(parent.get(), name, resolve_against(folder, name), root, 0); !placed) {
      if (placed_any_) placed.error().message += "; the copy stopped there, part done";
      return placed;
    }
    if (buffered_.empty()) {
      CARREL_TRY(buffered_, source_());
    }
    return buffered_.empty() ? Result<>() : malformed();
  }

 private:
  static std::unexpected<Error> malformed() {
    return fail(Code::protocol_error, "the copied files arrived malformed");
  }

  Result<> place(int parent, const std::string& name, const std::string& path,
                 const TreeEntry& entry, size_t depth) {
    if (depth > kDeepestTree + 1) return malformed();
    struct stat status{};
    if (::fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
      const bool clashes = entry.type == TreeEntry::Type::folder
                               ? !S_ISDIR(status.st_mode)
                               : !S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode);
      if (clashes) {
        return fail(Code::invalid_request,
                    concat(quote(path), " exists and is not the same kind of thing as the source"),
                    "remove it, or choose another destination");
      }
    }
    if (entry.type == TreeEntry::Type::folder)
      return place_folder(parent, name, path, entry, depth);
    if (entry.type == TreeEntry::Type::file) return place_file(parent, name, path, entry);
    const std::string temporary = pending_name();
    if (::symlinkat(entry.link_target.c_str(), parent, temporary.c_str()) != 0 ||
        ::renameat(parent, temporary.c_str(), parent, name.c_str()) != 0) {
      auto error = fail_errno("make the link", path);
      ::unlinkat(parent, temporary.c_str(), 0);
      return error;
    }
    return {};
  }

  Result<> place_file(int parent, const std::string& name, const std::string& path,
                      const TreeEntry& entry) {
    auto file = PendingFile::create(parent, name, entry.mode & 0777U);
    if (!file)
      return fail(file.error().code, concat(file.error().message, " (", quote(path), ")"),
                  file.error().hint);
    // As with cp, a private file stays private when its content is replaced.
    struct stat old{};
    if (::fstatat(parent, name.c_str(), &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode) &&
        ::fchmod(file->fd(), old.st_mode & 0777U) != 0) {
      return fail_errno("keep the mode of", path);
    }
    for (uint64_t left = entry.size; left > 0;) {
      if (bypass_ && buffered_.empty() && left > kLargestData) {
        CARREL_TRY(const uint64_t moved, bypass_(file->fd(), left, path));
        left -= moved;
        if (moved > 0) continue;
      }
      CARREL_TRY(const std::string_view bytes, take(left));
      if (const int error = write_fully(file->fd(), bytes)) return fail_errno("write", path, error);
      left -= bytes.size();
    }
    set_time(file->fd(), entry);
    return file->commit();
  }

  Result<> place_folder(int parent, const std::string& name, const std::string& path,
                        const TreeEntry& entry, size_t depth) {
    const bool made = ::mkdirat(parent, name.c_str(), (entry.mode & 0777U) | 0700U) == 0;
    if (!made && errno != EEXIST) return fail_errno("make the folder", path);
    CARREL_TRY(const Fd folder, open_at(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
    struct stat status{};
    if (::fstat(folder.get(), &status) != 0) return fail_errno("inspect", path);
    const mode_t mode = status.st_mode & (made ? entry.mode | 07077U : 07777U) & 07777U;
    // Make the copy of a read-only folder writable while it is filled, even if it exists from an
    // earlier copy.
    const bool opened_up =
        (entry.mode & 0700U) != 0700U && ::fchmod(folder.get(), mode | 0700U) == 0;
    const AtExit close_again([&] {
      if (opened_up) ::fchmod(folder.get(), mode);
    });
    for (;;) {
      CARREL_TRY(const TreeEntry child, next_entry());
      if (child.type == TreeEntry::Type::end_of_folder) break;
      if (!is_single_name(child.name)) return malformed();
      CARREL_CHECK(
          place(folder.get(), child.name, resolve_against(path, child.name), child, depth + 1));
      placed_any_ = true;
    }
    if (made) set_time(folder.get(), entry);
    return {};
  }

  // Returns at least one byte of input, and at most `most`.
  Result<std::string_view> take(uint64_t most) {
    if (buffered_.empty()) {
      CARREL_TRY(buffered_, source_());
      if (buffered_.empty()) return fail(Code::io_error, "the copy was cut short", "copy again");
    }
    const std::string_view taken = buffered_.substr(0, most);
    buffered_.remove_prefix(taken.size());
    return taken;
  }

  Result<std::string> take_exactly(size_t count) {
    std::string bytes;
    while (bytes.size() < count) {
      CARREL_TRY(const std::string_view more, take(count - bytes.size()));
      bytes += more;
    }
    return bytes;
  }

  Result<TreeEntry> next_entry() {
    CARREL_TRY(const std::string prefix, take_exactly(sizeof(uint32_t)));
    CARREL_TRY(const uint32_t length, decode<uint32_t>(prefix));
    if (length > kLargestEntry) return malformed();
    CARREL_TRY(const std::string bytes, take_exactly(length));
    return decode<TreeEntry>(bytes);
  }

  const ByteSource& source_;
  const Bypass& bypass_;
  std::string_view buffered_;
  bool placed_any_ = false;
};

}  // namespace

Result<> unpack_tree(const std::string& destination, const std::string& source_name,
                     const ByteSource& source, const Bypass& bypass) {
  return Unpacker(source, bypass).unpack_root(destination, source_name);
}

Result<> unpack_tree_from(const std::string& destination, const std::string& source_name,
                          int stream) {
  std::string buffer(kLargestData, '\0');
  return unpack_tree(
      destination, source_name,
      [&]() -> Result<std::string_view> {
        CARREL_TRY(const size_t count, read_some(stream, buffer.data(), buffer.size()));
        return std::string_view(buffer.data(), count);
      },
      [stream](int file, uint64_t size, std::string_view path) {
        return receive_into_file(stream, file, size, path);
      });
}

}  // namespace carrel::wire
