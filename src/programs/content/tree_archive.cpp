#include "programs/content/tree_archive.h"

#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::content {
namespace {

using Handle = std::unique_ptr<archive, int (*)(archive*)>;
constexpr size_t kTreeBlock = size_t{1} << 20U;

// Treats a libarchive warning as an error, because it means that something was not preserved.
Result<> all_well(archive* handle, la_ssize_t status) {
  if (status >= ARCHIVE_OK) return {};
  const char* said = ::archive_error_string(handle);
  const int error = ::archive_errno(handle);
  return fail(
      Code::io_error,
      concat(
          "cannot copy the files: ", printable(said != nullptr ? said : "no reason was given"),
          error == ENOSPC || error == EDQUOT ? ": " + std::generic_category().message(error) : ""),
      "the originals are unchanged");
}

Result<> copy_data(archive* from, archive* to, std::string& buffer) {
  for (;;) {
    const la_ssize_t count = ::archive_read_data(from, buffer.data(), buffer.size());
    CARREL_CHECK(all_well(from, count));
    if (count == 0) return {};
    CARREL_CHECK(all_well(to, ::archive_write_data(to, buffer.data(), static_cast<size_t>(count))));
  }
}

// Restores a tree from its archive. Each entry is made from within its own folder, because its full
// path may be longer than the kernel accepts.
class Extractor {
 public:
  Extractor(const HostIds& ids, Fd top) : ids_(ids), top_(std::move(top)) {}

  Result<> extract(int file) {
    const Handle in(::archive_read_new(), ::archive_read_free);
    const Handle disk = new_writer();
    ::archive_read_support_filter_zstd(in.get());
    ::archive_read_support_format_tar(in.get());
    ::lseek(file, 0, SEEK_SET);
    CARREL_CHECK(all_well(in.get(), ::archive_read_open_fd(in.get(), file, kTreeBlock)));
    for (archive_entry* entry = nullptr;;) {
      const int status = ::archive_read_next_header(in.get(), &entry);
      if (status == ARCHIVE_EOF) return finish_folders();
      CARREL_CHECK(all_well(in.get(), status));
      if (!ids_.whole_range) {
        ::archive_entry_set_uid(entry, ids_.uid);
        ::archive_entry_set_gid(entry, ids_.gid);
      }
      const bool is_folder = ::archive_entry_filetype(entry) == AE_IFDIR;
      if (is_folder) folders_.emplace_back(::archive_entry_clone(entry), ::archive_entry_free);
      CARREL_TRY(const std::string name, enter_parent_of(entry));
      if (const char* target = ::archive_entry_hardlink(entry)) {
        CARREL_TRY(const auto other, open_parent_of(target));
        if (::linkat(other.first.get(), other.second.c_str(), AT_FDCWD, name.c_str(), 0) != 0)
          return fail_errno("link", name);
      } else if (!is_folder) {
        CARREL_CHECK(all_well(in.get(), ::archive_read_extract2(in.get(), entry, disk.get())));
      } else if (name != "." && ::mkdir(name.c_str(), 0700) != 0) {
        return fail_errno("make", name);
      }
    }
  }

 private:
  static Handle new_writer() {
    Handle disk(::archive_write_disk_new(), ::archive_write_free);
    ::archive_write_disk_set_options(disk.get(), ARCHIVE_EXTRACT_OWNER | ARCHIVE_EXTRACT_PERM |
                                                     ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_XATTR |
                                                     ARCHIVE_EXTRACT_ACL |
                                                     ARCHIVE_EXTRACT_SECURE_SYMLINKS);
    return disk;
  }

  // Returns the parent folder of `path`, and the last component of `path`. Follows no link.
  Result<std::pair<Fd, std::string>> open_parent_of(std::string_view path) {
    const std::vector<std::string_view> parts = split(path, '/');
    if (parts.empty() || std::ranges::count(parts, "..") > 0)
      return damaged("the archive has the path " + quote(path));
    // Going on from the last parent keeps a deep tree from costing the square of its depth.
    const auto folders = std::span(parts).first(parts.size() - 1);
    if (!last_parent_ || std::ranges::mismatch(last_parts_, folders).in1 != last_parts_.end()) {
      CARREL_TRY(last_parent_, open_at(top_.get(), ".", O_PATH | O_DIRECTORY));
      last_parts_.clear();
    }
    for (const std::string_view part : folders.subspan(last_parts_.size())) {
      CARREL_TRY(last_parent_,
                 open_at(last_parent_.get(), std::string(part), O_PATH | O_DIRECTORY | O_NOFOLLOW));
      last_parts_.emplace_back(part);
    }
    CARREL_TRY(Fd folder, open_at(last_parent_.get(), ".", O_PATH | O_DIRECTORY));
    return std::pair(std::move(folder), std::string(parts.back()));
  }

  Result<std::string> enter_parent_of(archive_entry* entry) {
    CARREL_TRY(auto place, open_parent_of(::archive_entry_pathname(entry)));
    if (::fchdir(place.first.get()) != 0) return fail_errno("enter the folder of", place.second);
    ::archive_entry_copy_pathname(entry, place.second.c_str());
    return std::move(place.second);
  }

  // Folders get their attributes last: making an entry changes its folder's time, and the entry
  // would inherit the folder's default ACL.
  Result<> finish_folders() {
    for (const auto& entry : folders_) {
      CARREL_CHECK(enter_parent_of(entry.get()));
      const Handle disk = new_writer();
      CARREL_CHECK(all_well(disk.get(), ::archive_write_header(disk.get(), entry.get())));
      CARREL_CHECK(all_well(disk.get(), ::archive_write_close(disk.get())));
    }
    return {};
  }

  HostIds ids_;
  Fd top_;
  Fd last_parent_;
  std::vector<std::string> last_parts_;
  std::vector<std::unique_ptr<archive_entry, void (*)(archive_entry*)>> folders_;
};

}  // namespace

Result<TreeWriter> TreeWriter::open(int file) {
  TreeWriter writer;
  archive* out = writer.out_.get();
  ::archive_write_add_filter_zstd(out);
  ::archive_write_set_format_pax(out);
  ::archive_write_set_bytes_in_last_block(out, 1);
  CARREL_CHECK(
      all_well(out, ::archive_write_set_options(
                        out, "hdrcharset=BINARY,xattrheader=LIBARCHIVE,zstd:compression-level=1")));
  CARREL_CHECK(all_well(out, ::archive_write_open_fd(out, file)));
  return writer;
}

Result<> TreeWriter::add(const std::string& top, const std::string& name,
                         std::string_view skip) const {
  archive* out = out_.get();
  const Handle disk(::archive_read_disk_new(), ::archive_read_free);
  const std::unique_ptr<archive_entry_linkresolver, void (*)(archive_entry_linkresolver*)> links(
      ::archive_entry_linkresolver_new(), ::archive_entry_linkresolver_free);
  ::archive_entry_linkresolver_set_strategy(links.get(), ::archive_format(out));
  ::archive_read_disk_set_behavior(disk.get(), ARCHIVE_READDISK_NO_FFLAGS);
  CARREL_CHECK(all_well(disk.get(), ::archive_read_disk_open(disk.get(), top.c_str())));
  std::string buffer(kTreeBlock, '\0');
  for (archive_entry* entry = nullptr;;) {
    const int status = ::archive_read_next_header(disk.get(), &entry);
    if (status == ARCHIVE_EOF) return {};
    CARREL_CHECK(all_well(disk.get(), status));
    // A socket is of no use without the process that listened on it.
    if (::archive_entry_filetype(entry) == AE_IFSOCK || ::archive_entry_pathname(entry) == skip)
      continue;
    ::archive_read_disk_descend(disk.get());
    ::archive_entry_copy_pathname(entry,
                                  (name + (::archive_entry_pathname(entry) + top.size())).c_str());
    archive_entry* spare = nullptr;
    ::archive_entry_linkify(links.get(), &entry, &spare);
    CARREL_CHECK(all_well(out, ::archive_write_header(out, entry)));
    if (::archive_entry_filetype(entry) == AE_IFREG && ::archive_entry_size(entry) > 0)
      CARREL_CHECK(copy_data(disk.get(), out, buffer));
  }
}

Result<> TreeWriter::close() const {
  return all_well(out_.get(), ::archive_write_close(out_.get()));
}

Result<> extract_tree(const HostIds& ids, int file, Fd top) {
  return Extractor(ids, std::move(top)).extract(file);
}

}  // namespace carrel::content
