#include "programs/content/tar_writer.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>

#include <climits>
#include <ranges>

#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::content {

void TarWriter::Free::operator()(archive* writer) const { ::archive_write_free(writer); }

Result<TarWriter> TarWriter::open(int output) {
  TarWriter tar;
  tar.writer_.reset(::archive_write_new());
  ::archive_write_set_format_pax_restricted(tar.writer_.get());
  ::archive_write_set_bytes_per_block(tar.writer_.get(), 1 << 17U);
  ::archive_write_set_bytes_in_last_block(tar.writer_.get(), 1);
  if (::archive_write_open_fd(tar.writer_.get(), output) != ARCHIVE_OK) return tar.last_error();
  return tar;
}

std::unexpected<Error> TarWriter::last_error() const {
  return fail_errno("write an archive", {}, ::archive_errno(writer_.get()));
}

Result<> TarWriter::write_header(const Entry& entry, const std::string& link, bool is_hard_link) {
  if (entry.path.size() >= PATH_MAX) return fail_errno("copy", entry.path, ENAMETOOLONG);
  const std::unique_ptr<archive_entry, decltype(&::archive_entry_free)> header(
      ::archive_entry_new(), ::archive_entry_free);
  const off_t size = S_ISREG(entry.status.st_mode) && !is_hard_link ? entry.status.st_size : 0;
  ::archive_entry_set_pathname(header.get(), entry.path.c_str());
  ::archive_entry_set_mode(header.get(), entry.status.st_mode);
  ::archive_entry_set_uid(header.get(), entry.owner.uid);
  ::archive_entry_set_gid(header.get(), entry.owner.gid);
  ::archive_entry_set_mtime(header.get(), entry.status.st_mtim.tv_sec, 0);
  ::archive_entry_set_size(header.get(), size);
  if (!link.empty())
    (is_hard_link ? ::archive_entry_set_hardlink : ::archive_entry_set_symlink)(header.get(),
                                                                                link.c_str());
  hash_.add(concat(entry.path.size(), " ", link.size(), " ", entry.status.st_mode, " ",
                   entry.owner.uid, " ", entry.owner.gid, " ", size, " ", entry.path, link));
  return ::archive_write_header(writer_.get(), header.get()) >= ARCHIVE_WARN ? Result<>()
                                                                             : last_error();
}

Result<> TarWriter::write_data(std::string_view bytes) {
  hash_.add(bytes);
  return ::archive_write_data(writer_.get(), bytes.data(), bytes.size()) >= 0 ? Result<>()
                                                                              : last_error();
}

Result<> TarWriter::add(const Entry& entry, int folder, const std::string& name) {
  const struct stat& status = entry.status;
  if (S_ISLNK(status.st_mode)) {
    CARREL_TRY(const std::string target, read_link(folder, name));
    return write_header(entry, target);
  }
  if (!S_ISREG(status.st_mode))
    return S_ISDIR(status.st_mode) || S_ISFIFO(status.st_mode) ? write_header(entry) : Result<>();
  if (status.st_nlink > 1) {
    const auto [first, is_new] = linked_.try_emplace({status.st_dev, status.st_ino}, entry.path);
    if (!is_new) return write_header(entry, first->second, true);
  }
  CARREL_TRY(const Fd file, open_at(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  CARREL_CHECK(write_header(entry));
  std::string buffer(std::min<size_t>(status.st_size, size_t{1} << 20U), '\0');
  for (auto left = static_cast<size_t>(status.st_size); left > 0;) {
    CARREL_TRY(const size_t count,
               read_some(file.get(), buffer.data(), std::min(left, buffer.size())));
    if (count == 0) return fail_errno("read all of", entry.path, EIO);
    CARREL_CHECK(write_data({buffer.data(), count}));
    left -= count;
  }
  return {};
}

Result<> TarWriter::add_folder(const std::string& path, Owner owner) {
  Entry entry{.path = path, .owner = owner};
  entry.status.st_mode = S_IFDIR | 0755U;
  entry.status.st_mtim.tv_sec = unix_milliseconds() / 1000;
  return write_header(entry);
}

Result<> TarWriter::add_text(const std::string& path, std::string_view text, mode_t mode,
                             Owner owner) {
  Entry entry{.path = path, .owner = owner};
  entry.status.st_mode = S_IFREG | mode;
  entry.status.st_size = static_cast<off_t>(text.size());
  entry.status.st_mtim.tv_sec = unix_milliseconds() / 1000;
  CARREL_CHECK(write_header(entry));
  return write_data(text);
}

Result<> TarWriter::close() {
  return ::archive_write_close(writer_.get()) == ARCHIVE_OK ? Result<>() : last_error();
}

overlays::MergedFolder merged_top(const Stack& stack) {
  std::vector<Fd> highest_first;
  for (const Fd& layer : stack.layers() | std::views::reverse)
    highest_first.emplace_back(::fcntl(layer.get(), F_DUPFD_CLOEXEC, 0));
  return overlays::MergedFolder(highest_first);
}

}  // namespace carrel::content
