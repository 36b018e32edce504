#include "programs/content/layer_copy.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <map>

#include "lib/base/bulk.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "overlays/entry.h"

namespace carrel::content {
namespace {

using overlays::MergedFolder;

// These attributes tie an entry to the lower layers and to one mount, so they are not copied.
bool is_overlay_bookkeeping(std::string_view attribute) {
  return attribute == "user.overlay.origin" || attribute == "user.overlay.impure" ||
         attribute == "user.overlay.uuid" || attribute == overlays::kOpaqueAttribute;
}

class Copier {
 public:
  // `spare` is an empty folder on the destination's file system.
  Copier(const LayerCopy& copy, int spare) : copy_(copy), spare_(spare) {}

  // The walk does not recurse, and climbs back through "..", because a sandbox can nest folders
  // deeper than any limit on the stack or on open files.
  Result<uint64_t> run(MergedFolder from, Fd to) {
    from_ = std::move(from);
    to_ = std::move(to);
    CARREL_CHECK(list_names());
    while (pending_.size() > 1 || !pending_.back().empty())
      CARREL_CHECK(pending_.back().empty() ? leave_folder() : copy_next());
    CARREL_CHECK(hide_removed());
    CARREL_CHECK(finish_folder(from_.highest(), to_, "."));
    for (const auto& [inode, number] : linked_) ::unlinkat(spare_, concat(number).c_str(), 0);
    return size_;
  }

  Result<> finish_folder(int from, const Fd& to, const std::string& name) {
    struct stat status{};
    if (::fstat(from, &status) != 0) return fail_errno("read", name);
    CARREL_CHECK(copy_attributes(from, to, name));
    return copy_status(status, to.get(), ".");
  }

 private:
  template <class... Parts>
  void note(const Parts&... parts) const {
    if (copy_.hash == nullptr) return;
    (copy_.hash->add(concat(concat(parts).size(), ":", parts)), ...);
  }

  Result<> list_names() {
    CARREL_TRY(std::vector<std::string> names, from_.names());
    std::ranges::reverse(names);
    pending_.push_back(std::move(names));
    return {};
  }

  void shorten_path() { path_.resize(path_.contains('/') ? path_.rfind('/') : 0); }

  Result<> copy_next() {
    const std::string name = std::move(pending_.back().back());
    pending_.back().pop_back();
    path_ += path_.empty() ? name : "/" + name;
    if ((!copy_.skips || !copy_.skips(path_)) &&
        (copy_.delta == nullptr || copy_.delta->copied.contains(path_))) {
      struct stat status{};
      const int holder = from_.holder_of(name);
      if (::fstatat(holder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0)
        return fail_errno("read", name);
      if (copy_.inodes == nullptr || copy_.inodes->contains(status.st_ino)) {
        note(pending_.size() - 1, name, status.st_mode, status.st_uid % kIdCount,
             status.st_gid % kIdCount);
        if (S_ISDIR(status.st_mode)) return enter_folder(name);
        CARREL_CHECK(copy_entry(holder, to_, name, status));
      }
    }
    shorten_path();
    return {};
  }

  Result<> enter_folder(const std::string& name) {
    CARREL_CHECK(from_.descend(name));
    if (::mkdirat(to_.get(), name.c_str(), 0700) != 0) return fail_errno("copy", name);
    CARREL_TRY(to_, open_at(to_.get(), name, O_RDONLY | O_DIRECTORY));
    return list_names();
  }

  Result<> leave_folder() {
    CARREL_CHECK(hide_removed());
    const bool is_opaque = copy_.delta != nullptr ? copy_.delta->opaque.contains(path_)
                                                  : copy_.inodes == nullptr && from_.is_opaque();
    note(is_opaque ? "opaque" : "");
    if (is_opaque) CARREL_CHECK(overlays::set_opaque(to_, true));
    CARREL_CHECK(finish_folder(from_.highest(), to_, name_of(path_)));
    CARREL_TRY(to_, open_at(to_.get(), "..", O_RDONLY | O_DIRECTORY));
    pending_.pop_back();
    shorten_path();
    return from_.ascend();
  }

  Result<> hide_removed() const {
    if (copy_.delta == nullptr || !copy_.delta->removed.contains(path_)) return {};
    for (const std::string& name : copy_.delta->removed.at(path_)) {
      if (!overlays::make_whiteout(to_.get(), name)) return fail_errno("copy", name);
    }
    return {};
  }

  Result<> copy_entry(int from, const Fd& folder, const std::string& name,
                      const struct stat& status) {
    const int to = folder.get();
    if (S_ISREG(status.st_mode)) return link_or_copy(from, to, name, status);
    if (S_ISLNK(status.st_mode)) {
      CARREL_TRY(const std::string target, read_link(from, name));
      note(target);
      if (::symlinkat(target.c_str(), to, name.c_str()) != 0) return fail_errno("copy", name);
    } else if (::mknodat(to, name.c_str(), status.st_mode, 0) != 0) {
      // Device number 0 makes a whiteout, which is the only device that a sandbox can create.
      return fail_errno("copy", name);
    }
    if (S_ISCHR(status.st_mode)) CARREL_CHECK(overlays::allow_whiteouts(folder));
    return copy_status(status, to, name);
  }

  Result<> link_or_copy(int from, int to, const std::string& name, const struct stat& status) {
    if (const auto first = linked_.find(status.st_ino); first != linked_.end()) {
      note(first->second);
      if (::linkat(spare_, concat(first->second).c_str(), to, name.c_str(), 0) == 0) return {};
      return fail_errno("link", name);
    }
    if (copy_.shared != nullptr && copy_.shared->link(status, to, name)) return {};
    CARREL_CHECK(copy_file(from, to, name, status));
    if (copy_.shared != nullptr) copy_.shared->add(status, to, name);
    return {};
  }

  Result<> copy_file(int from, int to, const std::string& name, const struct stat& status) {
    CARREL_TRY(const Fd source, open_at(from, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    // A write through mmap changes the ctime only if the page is clean, and a later copy relies on
    // the ctime.
    ::sync_file_range(source.get(), 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
    CARREL_TRY(const Fd copy, open_at(to, name, O_WRONLY | O_CREAT | O_EXCL, 0600));
    CARREL_CHECK(copy_content(source, copy, status.st_size, name));
    CARREL_CHECK(copy_attributes(source.get(), copy, name));
    if (status.st_nlink > 1) {
      // Keep a link in the spare folder, from which the file's other names are linked. The file's
      // own path may be too long to use.
      const size_t number = linked_.size();
      linked_[status.st_ino] = number;
      if (::linkat(to, name.c_str(), spare_, concat(number).c_str(), 0) != 0)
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

  Result<> copy_attributes(int source, const Fd& copy, const std::string& name) {
    const ssize_t listed = ::flistxattr(source, buffer_.data(), buffer_.size());
    const std::string list(buffer_.data(), static_cast<size_t>(std::max<ssize_t>(listed, 0)));
    for (const std::string_view each : split(list, '\0')) {
      const std::string attribute(each);
      if (is_overlay_bookkeeping(attribute) || attribute.starts_with("security.")) continue;
      const ssize_t size = ::fgetxattr(source, attribute.c_str(), buffer_.data(), buffer_.size());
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
  int spare_;
  // The folder that is being copied, its copy, and its path.
  MergedFolder from_;
  Fd to_;
  std::string path_;
  // For that folder and each above it, the names that are left, last first.
  std::vector<std::vector<std::string>> pending_;
  uint64_t size_ = 0;
  std::map<ino_t, size_t> linked_;
  std::string buffer_ = std::string(size_t{64} << 10U, '\0');
};

}  // namespace

Result<uint64_t> copy_to_draft(const Work& work, MergedFolder from, std::string_view name,
                               const LayerCopy& copy) {
  const std::string spare_name = "spare-" + random_id();
  CARREL_TRY(Fd to, work.make_draft(name));
  CARREL_TRY(const Fd spare, work.make_draft(spare_name));
  Result<uint64_t> size = Copier(copy, spare.get()).run(std::move(from), std::move(to));
  ::rmdir(work.draft(spare_name).c_str());
  return size;
}

Result<> copy_folder_status(int from, const Fd& to) {
  const LayerCopy plain;
  return Copier(plain, -1).finish_folder(from, to, "a layer");
}

}  // namespace carrel::content
