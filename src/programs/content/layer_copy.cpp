#include "programs/content/layer_copy.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#include <array>
#include <map>

#include "lib/base/bulk.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "programs/content/stack.h"

namespace carrel::archives {
namespace {

// The depth is limited because each level of the copy holds two descriptors open.
constexpr size_t kDeepest = 400;

// These attributes tie an entry to the lower layers' inodes and to one mount, so they are not
// copied.
bool is_overlay_bookkeeping(std::string_view attribute) {
  return attribute == "user.overlay.origin" || attribute == "user.overlay.impure" ||
         attribute == "user.overlay.uuid";
}

class Copier {
 public:
  explicit Copier(const LayerCopy& copy) : copy_(copy) {}

  Result<uint64_t> run() {
    struct stat status{};
    if (::fstat(copy_.from, &status) != 0) return fail_errno("read a layer");
    CARREL_CHECK(copy_children(copy_.from, copy_.to, 0));
    CARREL_CHECK(copy_status(status, copy_.to, "."));
    for (const auto& [inode, number] : linked_) ::unlinkat(copy_.spare, concat(number).c_str(), 0);
    return size_;
  }

 private:
  template <class... Parts>
  void note(const Parts&... parts) const {
    if (copy_.hash == nullptr) return;
    (copy_.hash->add(concat(concat(parts).size(), ":", parts)), ...);
  }

  Result<> copy_children(int from, int to, size_t depth) {
    if (depth > kDeepest) {
      return fail(Code::too_large,
                  concat("the sandbox has folders nested over ", kDeepest, " deep"),
                  "nothing was copied; remove them");
    }
    CARREL_TRY(const auto names, list_directory(from));
    for (const std::string& name : names) {
      if (depth > 0 || name != copy_.skip) CARREL_CHECK(copy_entry(from, to, name, depth));
    }
    return {};
  }

  Result<> copy_entry(int from, int to, const std::string& name, size_t depth) {
    struct stat status{};
    if (::fstatat(from, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0)
      return fail_errno("read", name);
    note(depth, name, status.st_mode, status.st_uid % kIdCount, status.st_gid % kIdCount);
    const bool shared = S_ISREG(status.st_mode) && status.st_nlink > 1;
    if (const auto first = linked_.find(status.st_ino); shared && first != linked_.end()) {
      note(first->second);
      if (::linkat(copy_.spare, concat(first->second).c_str(), to, name.c_str(), 0) == 0) return {};
      return fail_errno("link", name);
    }
    if (S_ISREG(status.st_mode) && copy_.shared != nullptr) {
      if (copy_.shared->link(status, to, name)) return {};
      CARREL_CHECK(copy_opened(from, to, name, status, depth));
      copy_.shared->add(status, to, name);
      return {};
    }
    if (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode))
      return copy_opened(from, to, name, status, depth);
    if (S_ISLNK(status.st_mode)) {
      CARREL_TRY(const std::string target, read_link(from, name));
      note(target);
      if (::symlinkat(target.c_str(), to, name.c_str()) != 0) return fail_errno("copy", name);
    } else if (::mknodat(to, name.c_str(), status.st_mode, 0) != 0) {
      // Device number 0 makes a whiteout, which is the only device that a sandbox can create.
      return fail_errno("copy", name);
    }
    return copy_status(status, to, name);
  }

  Result<> copy_opened(int from, int to, const std::string& name, const struct stat& status,
                       size_t depth) {
    const bool is_folder = S_ISDIR(status.st_mode);
    CARREL_TRY(const Fd source, open_at(from, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    if (is_folder && ::mkdirat(to, name.c_str(), 0700) != 0) return fail_errno("copy", name);
    CARREL_TRY(
        const Fd copy,
        open_at(to, name, is_folder ? O_RDONLY | O_DIRECTORY : O_WRONLY | O_CREAT | O_EXCL, 0600));
    CARREL_CHECK(is_folder ? copy_children(source.get(), copy.get(), depth + 1)
                           : copy_content(source, copy, status.st_size, name));
    CARREL_CHECK(copy_attributes(source, copy, name));
    if (!is_folder && status.st_nlink > 1) {
      // Keep a link in the spare folder, from which the file's other names are linked. The file's
      // own path may be too long to use.
      const size_t number = linked_.size();
      linked_[status.st_ino] = number;
      if (::linkat(to, name.c_str(), copy_.spare, concat(number).c_str(), 0) != 0)
        return fail_errno("link", name);
    }
    return copy_status(status, to, name);
  }

  Result<> copy_content(const Fd& source, const Fd& copy, off_t size, const std::string& name) {
    size_ += static_cast<uint64_t>(size);
    note(size);
    const bool cloned = size > 0 && ::ioctl(copy.get(), FICLONE, source.get()) == 0;
    for (off_t end = 0; end < size;) {
      const off_t start = ::lseek(source.get(), end, SEEK_DATA);
      if (start < 0 && errno == ENXIO) break;
      end = ::lseek(source.get(), start, SEEK_HOLE);
      if (end <= start) return fail_errno("read", name);
      CARREL_CHECK(note_content(source, start, end, name));
      if (cloned) continue;
      ::lseek(source.get(), start, SEEK_SET);
      ::lseek(copy.get(), start, SEEK_SET);
      CARREL_CHECK(send_from_file(source.get(), copy.get(), end - start, name));
    }
    if (::ftruncate(copy.get(), size) != 0) return fail_errno("copy", name);
    return {};
  }

  Result<> note_content(const Fd& source, off_t start, off_t end, const std::string& name) {
    if (copy_.hash == nullptr) return {};
    note(start, end);
    while (start < end) {
      const ssize_t count = ::pread(source.get(), buffer_.data(),
                                    std::min<size_t>(buffer_.size(), end - start), start);
      if (count <= 0) return fail_errno("read", name);
      copy_.hash->add({buffer_.data(), static_cast<size_t>(count)});
      start += count;
    }
    return {};
  }

  Result<> copy_attributes(const Fd& source, const Fd& copy, const std::string& name) {
    const ssize_t listed = ::flistxattr(source.get(), buffer_.data(), buffer_.size());
    const std::string list(buffer_.data(), static_cast<size_t>(std::max<ssize_t>(listed, 0)));
    for (const std::string_view each : split(list, '\0')) {
      const std::string attribute(each);
      if (is_overlay_bookkeeping(attribute) || attribute.starts_with("security.")) continue;
      const ssize_t size =
          ::fgetxattr(source.get(), attribute.c_str(), buffer_.data(), buffer_.size());
      if (size < 0 || ::fsetxattr(copy.get(), attribute.c_str(), buffer_.data(), size, 0) != 0) {
        return fail_errno("copy the attributes of", name);
      }
      note(attribute, std::string_view(buffer_.data(), size));
    }
    return {};
  }

  // Sets the owner before the mode, because changing the owner clears the set-id bits.
  static Result<> copy_status(const struct stat& status, int folder, const std::string& name) {
    const std::array times{status.st_atim, status.st_mtim};
    if (::fchownat(folder, name.c_str(), status.st_uid, status.st_gid, AT_SYMLINK_NOFOLLOW) != 0 ||
        (!S_ISLNK(status.st_mode) &&
         ::fchmodat(folder, name.c_str(), status.st_mode & 07777U, 0) != 0) ||
        ::utimensat(folder, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) != 0) {
      return fail_errno("copy the owner, mode and time of", name);
    }
    return {};
  }

  const LayerCopy& copy_;
  uint64_t size_ = 0;
  std::map<ino_t, size_t> linked_;
  std::string buffer_ = std::string(size_t{64} << 10U, '\0');
};

}  // namespace

Result<uint64_t> copy_layer(const LayerCopy& copy) { return Copier(copy).run(); }

}  // namespace carrel::archives
