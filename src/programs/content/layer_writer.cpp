#include "programs/content/layer_writer.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/xattr.h>

#include <array>

#include <algorithm>
#include "lib/base/bulk.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "overlays/entry.h"
#include "programs/content/layer_path.h"
#include "programs/content/reader.h"
#include "programs/content/tar_stream.h"

namespace carrel::content {
namespace {

constexpr std::string_view kWhiteoutPrefix = ".wh.";
constexpr std::string_view kOpaqueMarker = ".wh..wh..opq";
constexpr int64_t kTarBlock = 512;

using Times = std::array<timespec, 2>;

Times times_of(archive_entry* entry) {
  const timespec modified{::archive_entry_mtime(entry), ::archive_entry_mtime_nsec(entry)};
  return {modified, modified};
}

std::string_view or_empty(const char* text) { return text != nullptr ? text : ""; }

// A folder of the stack's highest layer, made with its parents if it is missing.
Result<Fd> reach_folder(const Work& work, const Stack& stack, const std::string& path) {
  Fd folder = open_without_links(stack.top(), path, O_RDONLY | O_DIRECTORY);
  if (!folder && errno == ENOENT) {
    CARREL_CHECK(mirror_folder(work, stack, path));
    folder = open_without_links(stack.top(), path, O_RDONLY | O_DIRECTORY);
  }
  if (folder) return folder;
  if (errno != ELOOP && errno != ENOTDIR) return fail_errno("open", path);
  return damaged(
      concat("the archive writes into ", quote(path), ", which leads through a link or a file"));
}

class LayerWriter {
 public:
  LayerWriter(Work& work, const Stack& stack, Reader& reader)
      : work_(work), stack_(stack), reader_(reader) {}

  Result<uint64_t> write_all() {
    for (;;) {
      CARREL_TRY(archive_entry* const entry, reader_.next_entry());
      if (entry == nullptr) break;
      CARREL_CHECK(take(entry));
    }
    CARREL_CHECK(hide_what_was_removed());
    // Set the folders' times last, because each new child changes its folder's time.
    for (const auto& [path, times] : folder_times_) {
      if (const Fd folder = open_without_links(stack_.top(), path, O_RDONLY | O_DIRECTORY)) {
        ::futimens(folder.get(), times.data());
      }
    }
    return size_;
  }

 private:
  Result<> take(archive_entry* entry) {
    CARREL_TRY(path_, clean_layer_path(or_empty(::archive_entry_pathname(entry))));
    const auto size = static_cast<uint64_t>(std::max<int64_t>(::archive_entry_size(entry), 0));
    CARREL_CHECK(work_.spend(size));
    size_ += size;
    if (path_.empty()) return {};
    if (std::string parent = parent_of(path_); !parent_ || parent != parent_path_) {
      CARREL_TRY(parent_, reach_folder(work_, stack_, parent));
      parent_path_ = std::move(parent);
    }
    name_ = name_of(path_);
    if (name_.starts_with(kWhiteoutPrefix)) return note_whiteout();
    if (const char* target = ::archive_entry_hardlink(entry)) return write_hard_link(target);
    switch (::archive_entry_filetype(entry)) {
      case AE_IFREG:
        return write_file(entry, size);
      case AE_IFDIR:
        return write_folder(entry);
      case AE_IFLNK:
      case AE_IFIFO:
        return write_special(entry);
      default:
        return {};
    }
  }

  // A later entry replaces an earlier one of its name, as it does for tar.
  template <class Make>
  Result<> create(Make make) const {
    if (make()) return {};
    if (errno != EEXIST) return fail_errno("write", path_);
    if (::unlinkat(parent_.get(), name_.c_str(), 0) != 0) {
      CARREL_CHECK(remove_tree(path_of(parent_.get(), name_)));
    }
    if (!make()) return fail_errno("write", path_);
    return {};
  }

  Result<Fd> create_file() const {
    Fd file;
    CARREL_CHECK(create([&] {
      file.reset(
          ::openat(parent_.get(), name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
      return static_cast<bool>(file);
    }));
    return file;
  }

  // Sets the owner before the mode, because changing the owner clears the set-id bits.
  Result<> set_owner_and_mode(const Fd& file, archive_entry* entry) const {
    CARREL_CHECK(
        work_.set_owner(file.get(), "", ::archive_entry_uid(entry), ::archive_entry_gid(entry)));
    if (::fchmod(file.get(), ::archive_entry_perm(entry) & 07777U) == 0) return {};
    return fail_errno("set the mode of", path_);
  }

  Result<> write_file(archive_entry* entry, uint64_t size) {
    CARREL_TRY(const Fd file, create_file());
    int64_t position = 0;
    for (;;) {
      CARREL_TRY(const Reader::Block block, reader_.next_block());
      if (block.bytes.empty()) break;
      if (block.offset != position) ::lseek(file.get(), block.offset, SEEK_SET);
      if (const int error = write_fully(file.get(), block.bytes))
        return fail_errno("write", path_, error);
      position = block.offset + static_cast<int64_t>(block.bytes.size());
    }
    // A sparse file may end in a hole, which no block covers.
    if (static_cast<uint64_t>(position) != size &&
        ::ftruncate(file.get(), static_cast<off_t>(size)) != 0) {
      return fail_errno("write", path_);
    }
    CARREL_CHECK(set_owner_and_mode(file, entry));
    ::futimens(file.get(), times_of(entry).data());
    return {};
  }

  Result<> write_folder(archive_entry* entry) {
    const auto open = [&] {
      return open_without_links(parent_.get(), name_, O_RDONLY | O_DIRECTORY);
    };
    Fd folder = open();
    if (!folder) {
      CARREL_CHECK(create([&] { return ::mkdirat(parent_.get(), name_.c_str(), 0700) == 0; }));
      folder = open();
    }
    folder_times_.emplace_back(path_, times_of(entry));
    return set_owner_and_mode(folder, entry);
  }

  Result<> write_special(archive_entry* entry) const {
    const bool is_link = ::archive_entry_filetype(entry) == AE_IFLNK;
    const std::string target(or_empty(::archive_entry_symlink(entry)));
    // Any target is safe, even one that climbs above the root: unpacking follows no link, and in a
    // sandbox ".." stops at the root.
    if (is_link && target.empty())
      return damaged(concat("the link ", quote(path_), " has no target"));
    CARREL_CHECK(create([&] {
      return (is_link ? ::symlinkat(target.c_str(), parent_.get(), name_.c_str())
                      : ::mkfifoat(parent_.get(), name_.c_str(),
                                   ::archive_entry_perm(entry) & 0777U)) == 0;
    }));
    ::utimensat(parent_.get(), name_.c_str(), times_of(entry).data(), AT_SYMLINK_NOFOLLOW);
    return work_.set_owner(parent_.get(), name_, ::archive_entry_uid(entry),
                           ::archive_entry_gid(entry));
  }

  Result<> write_hard_link(std::string_view named) {
    CARREL_TRY(const std::string target, clean_layer_path(named));
    if (target == path_) return {};
    const auto found = stack_.find(target);
    if (!found || S_ISDIR(found->status.st_mode) ||
        (!found->in_top_layer && !S_ISREG(found->status.st_mode))) {
      return damaged(concat("the hard link ", quote(path_), " points to ", quote(named),
                            ", which is no file in the image"));
    }
    CARREL_TRY(const Fd folder, reach_folder(work_, stack_, parent_of(target)));
    const std::string name = name_of(target);
    if (!found->in_top_layer) CARREL_CHECK(copy_up(*found, folder, name));
    return create(
        [&] { return ::linkat(folder.get(), name.c_str(), parent_.get(), name_.c_str(), 0) == 0; });
  }

  // Copies a hard link's target up into this layer. Linking to the file in a lower layer would
  // change that layer, which other images share.
  Result<> copy_up(const Stack::Found& lower, const Fd& folder, const std::string& name) {
    const struct stat& status = lower.status;
    CARREL_CHECK(work_.spend(status.st_size));
    CARREL_TRY(const Fd from, open_path(path_of(lower.file.get()), O_RDONLY));
    CARREL_TRY(const Fd to, open_at(folder.get(), name, O_WRONLY | O_CREAT | O_EXCL, 0600));
    CARREL_CHECK(send_from_file(from.get(), to.get(), status.st_size, name));
    const Times times{status.st_atim, status.st_mtim};
    if (::fchown(to.get(), status.st_uid, status.st_gid) != 0 ||
        ::fchmod(to.get(), status.st_mode & 07777U) != 0 ||
        ::futimens(to.get(), times.data()) != 0) {
      return fail_errno("write", name);
    }
    return {};
  }

  Result<> note_whiteout() {
    if (name_ != kOpaqueMarker) {
      const std::string hidden = name_.substr(kWhiteoutPrefix.size());
      if (hidden.empty() || hidden == "." || hidden == "..") {
        return damaged(concat("the whiteout ", quote(path_), " names no file"));
      }
      removed_.push_back(path_.substr(0, path_.size() - name_.size()) + hidden);
    } else if (parent_path_ == ".") {
      // Overlayfs does not let a layer's root be opaque, so hide each lower name with its own
      // whiteout.
      for (std::string& name : stack_.names_below()) removed_.push_back(std::move(name));
    } else {
      return make_opaque(parent_, parent_path_);
    }
    return {};
  }

  static Result<> make_opaque(const Fd& folder, const std::string& path) {
    if (::setxattr(path_of(folder.get()).c_str(), overlays::kOpaqueAttribute, "y", 1, 0) == 0)
      return {};
    return fail_errno("set an extended attribute on", path);
  }

  // Runs after all entries, because a whiteout applies only to lower layers, wherever it comes in
  // the tar. A whiteout that hides nothing is left out, because overlayfs would list it.
  Result<> hide_what_was_removed() {
    // Sorting puts each folder before its contents.
    std::ranges::sort(removed_);
    for (const std::string& path : removed_) {
      const auto found = stack_.find(path);
      if (!found) continue;
      if (found->in_top_layer) {
        if (S_ISDIR(found->status.st_mode)) CARREL_CHECK(make_opaque(found->file, path));
        continue;
      }
      CARREL_TRY(const Fd folder, reach_folder(work_, stack_, parent_of(path)));
      if (!overlays::make_whiteout(folder.get(), name_of(path))) {
        return fail_errno("make a whiteout for", path);
      }
    }
    return {};
  }

  Work& work_;
  const Stack& stack_;
  Reader& reader_;
  uint64_t size_ = 0;
  std::vector<std::pair<std::string, Times>> folder_times_;
  std::vector<std::string> removed_;
  // The entry being written. Its parent folder is kept open, because the next entry is likely to
  // have the same parent.
  std::string path_;
  std::string name_;
  std::string parent_path_;
  Fd parent_;
};

}  // namespace

Result<> mirror_folder(const Work& work, const Stack& stack, const std::string& path) {
  CARREL_TRY(const Fd parent, reach_folder(work, stack, parent_of(path)));
  const std::string name = name_of(path);
  const auto below = stack.find(path);
  const bool mirrors = below && S_ISDIR(below->status.st_mode);
  if (::mkdirat(parent.get(), name.c_str(), 0700) != 0) return fail_errno("make the folder", path);
  const Owner owner = mirrors ? work.owner_of(below->file.get(), "", below->status) : Owner();
  CARREL_CHECK(work.set_owner(parent.get(), name, owner.uid, owner.gid));
  if (::fchmodat(parent.get(), name.c_str(), mirrors ? below->status.st_mode & 07777U : 0755, 0) !=
      0) {
    return fail_errno("set the owner and mode of", path);
  }
  return {};
}

Result<Unpacked> unpack_layer(Work& work, const Stack& stack, int input, std::string step) {
  TarStream stream(work, input, std::move(step));
  Reader reader([&stream] { return stream.next(); });
  ::archive_read_support_format_tar(reader.get());
  ::archive_read_support_format_empty(reader.get());
  CARREL_CHECK(reader.open());
  Unpacked unpacked;
  CARREL_TRY(unpacked.size, LayerWriter(work, stack, reader).write_all());
  unpacked.has_end_marker =
      ::archive_filter_bytes(reader.get(), 0) - ::archive_read_header_position(reader.get()) >=
      kTarBlock;
  CARREL_TRY(unpacked.digest, stream.finish());
  return unpacked;
}

}  // namespace carrel::content
