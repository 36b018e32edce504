#include "programs/content/bundle_tree.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/environment/bundle.h"
#include "programs/content/layer_path.h"
#include "programs/content/reader.h"
#include "protocol/tree_entry.h"

namespace carrel::content {

namespace {

// The time given to every entry: the start of 1980, because zip cannot store an earlier time.
constexpr time_t kBundleTime = 315'532'800;
constexpr uint64_t kMostBundleEntries = 500'000;

struct BundleEntry {
  int folder;
  const std::string& name;
  std::string path;
  struct stat status{};

  bool is_program() const { return S_ISREG(status.st_mode) && (status.st_mode & S_IXUSR) != 0; }
  mode_t mode() const { return S_ISDIR(status.st_mode) || is_program() ? 0755 : 0644; }
};

// Visits entries in the byte order of their names, each folder before its contents.
Result<> walk_bundle(int folder, const std::string& prefix,
                     const std::function<Result<>(const BundleEntry&)>& visit) {
  if (std::cmp_greater(std::ranges::count(prefix, '/'), wire::kDeepestTree))
    return fail(Code::too_large,
                concat("its folders are nested over ", wire::kDeepestTree, " deep"));
  CARREL_TRY(const auto names, list_directory(folder));
  for (const std::string& name : names) {
    BundleEntry entry{folder, name, prefix + name};
    if (::fstatat(folder, name.c_str(), &entry.status, AT_SYMLINK_NOFOLLOW) != 0)
      return fail_errno("inspect", entry.path);
    CARREL_CHECK(visit(entry));
    if (!S_ISDIR(entry.status.st_mode)) continue;
    CARREL_TRY(const Fd inner, open_at(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
    CARREL_CHECK(walk_bundle(inner.get(), entry.path + "/", visit));
  }
  return {};
}

Result<> read_pieces(const BundleEntry& entry,
                     const std::function<Result<>(std::string_view)>& take) {
  CARREL_TRY(const Fd file, open_at(entry.folder, entry.name, O_RDONLY | O_NOFOLLOW));
  std::array<char, 65536> buffer;
  for (;;) {
    CARREL_TRY(const size_t count, read_some(file.get(), buffer.data(), buffer.size()));
    if (count == 0) return {};
    CARREL_CHECK(take({buffer.data(), count}));
  }
}

std::unexpected<Error> escapes(std::string_view path) {
  return fail(Code::invalid_request, concat("the path ", quote(path), " escapes from the bundle"),
              "a bundle holds all that it needs: put the file itself there, or a relative link to "
              "one within");
}

std::unexpected<Error> neither_file_nor_folder(std::string_view path) {
  return fail(Code::invalid_request,
              concat(quote(path), " is not a file, a folder or a symbolic link"),
              "remove it; for a hard link, make the tar with --hard-dereference");
}

class BundleSize {
 public:
  Result<> add(uint64_t size) {
    if (size <= kLargestBundle - bytes_ && ++entries_ <= kMostBundleEntries) {
      bytes_ += size;
      return {};
    }
    return fail(Code::too_large,
                concat("it is over the limit of ", format_size(kLargestBundle), " or ",
                       kMostBundleEntries, " files"),
                "put that much in an image");
  }
  uint64_t bytes() const { return bytes_; }

 private:
  uint64_t bytes_ = 0;
  uint64_t entries_ = 0;
};

Result<std::string> fingerprint(const Fd& root, const BundleEntry& entry) {
  if (S_ISDIR(entry.status.st_mode)) return "d";
  if (S_ISREG(entry.status.st_mode)) {
    Sha256 hash;
    CARREL_CHECK(read_pieces(entry, [&](std::string_view bytes) {
      hash.add(bytes);
      return Result<>();
    }));
    return concat(entry.is_program() ? "x" : "f", hash.digest());
  }
  if (!S_ISLNK(entry.status.st_mode)) return neither_file_nor_folder(entry.path);
  CARREL_TRY(const std::string target, read_link(entry.folder, entry.name));
  // Opening with RESOLVE_BENEATH also catches a link that escapes through other links.
  if (target.starts_with('/') || !check_link_target(entry.path, target) ||
      (!open_resolved(root.get(), entry.path, O_PATH, RESOLVE_BENEATH) && errno == EXDEV))
    return escapes(concat(entry.path, " -> ", target));
  return "l" + target;
}

Result<> settle_entry(const Work& work, const BundleEntry& entry) {
  const std::array<timespec, 2> times{{{kBundleTime, 0}, {kBundleTime, 0}}};
  CARREL_CHECK(work.set_owner(entry.folder, entry.name, 0, 0));
  if ((!S_ISLNK(entry.status.st_mode) &&
       ::fchmodat(entry.folder, entry.name.c_str(), entry.mode(), 0) != 0) ||
      ::utimensat(entry.folder, entry.name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) != 0)
    return fail_errno("set the mode of", entry.path);
  return {};
}

// Opens the folder at `path`, creating it if needed. Follows no link, so nothing can be written
// through one.
Result<Fd> enter_folders(const Fd& root, std::string_view path) {
  CARREL_TRY(Fd folder, open_at(root.get(), ".", O_PATH | O_DIRECTORY));
  for (const std::string_view part : split(path, '/')) {
    const std::string name(part);
    if (::mkdirat(folder.get(), name.c_str(), 0755) != 0 && errno != EEXIST)
      return fail_errno("make", path);
    auto inner = open_at(folder.get(), name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    if (!inner) return escapes(path);
    folder = std::move(*inner);
  }
  return folder;
}

Result<> unpack_bundle_entry(Reader& reader, archive_entry* entry, const Fd& root,
                             const Placing& place, BundleSize& size) {
  const char* given = ::archive_entry_pathname(entry);
  const std::string_view name = given != nullptr ? given : "";
  Result<std::string> path = clean_layer_path(name);
  if (!path || name.starts_with('/')) return escapes(name);
  if (place) path = place(*path);
  if (place && path->empty()) return {};
  const auto length = static_cast<uint64_t>(::archive_entry_size(entry));
  CARREL_CHECK(size.add(length));
  const auto type =
      ::archive_entry_hardlink(entry) == nullptr ? ::archive_entry_filetype(entry) : 0;
  if (type != AE_IFDIR && type != AE_IFLNK && type != AE_IFREG)
    return neither_file_nor_folder(name);
  CARREL_TRY(const Fd folder,
             enter_folders(root, type == AE_IFDIR ? *path : parent_of("/" + *path)));
  if (type == AE_IFDIR) return {};
  // As with tar, a later entry replaces an earlier one of the same name.
  ::unlinkat(folder.get(), name_of(*path).c_str(), 0);
  if (type == AE_IFLNK) {
    const char* target = ::archive_entry_symlink(entry);
    if (::symlinkat(target != nullptr ? target : "", folder.get(), name_of(*path).c_str()) == 0)
      return {};
    return fail_errno("make the link", *path);
  }
  CARREL_TRY(const Fd file, open_at(folder.get(), name_of(*path), O_WRONLY | O_CREAT | O_EXCL,
                                    (::archive_entry_perm(entry) & S_IXUSR) != 0 ? 0755 : 0644));
  for (;;) {
    CARREL_TRY(const Reader::Block block, reader.next_block());
    if (block.bytes.empty()) break;
    ::lseek(file.get(), block.offset, SEEK_SET);
    if (const int error = write_fully(file.get(), block.bytes))
      return fail_errno("write", *path, error);
  }
  if (::ftruncate(file.get(), static_cast<off_t>(length)) != 0) return fail_errno("write", *path);
  return {};
}

}  // namespace

Result<wire::StoredBundle> survey_bundle(const Work& work, const Fd& root, bool settle) {
  constexpr std::string_view kEnd("\0", 1);
  Sha256 hash;
  BundleSize size;
  const auto take = [&](const BundleEntry& entry) -> Result<> {
    CARREL_CHECK(size.add(S_ISREG(entry.status.st_mode) ? entry.status.st_size : 0));
    if (settle) CARREL_CHECK(settle_entry(work, entry));
    CARREL_TRY(const std::string content, fingerprint(root, entry));
    hash.add(concat(entry.path, kEnd, content, kEnd));
    return {};
  };
  CARREL_CHECK(walk_bundle(root.get(), "", take));
  return wire::StoredBundle{hash.digest(), size.bytes()};
}

Source source_of(int file, std::string& buffer) {
  return [file, &buffer]() -> Result<std::string_view> {
    CARREL_TRY(const size_t count, read_some(file, buffer.data(), buffer.size()));
    return std::string_view(buffer.data(), count);
  };
}

Result<> unpack_bundle(Source archive, const Fd& root, const Placing& place) {
  CARREL_TRY(Source source, decompress(std::move(archive)));
  Reader reader(std::move(source));
  ::archive_read_support_format_tar(reader.get());
  CARREL_CHECK(reader.open());
  for (BundleSize size;;) {
    CARREL_TRY(archive_entry* const entry, reader.next_entry());
    if (entry == nullptr) return {};
    CARREL_CHECK(unpack_bundle_entry(reader, entry, root, place, size));
  }
}

Result<> pack_bundle(const Fd& root, int archive) {
  const std::unique_ptr<struct archive, int (*)(struct archive*)> writer(::archive_write_new(),
                                                                         ::archive_write_free);
  const auto written = [&](bool is_well) -> Result<> {
    if (is_well) return {};
    return fail_errno("write the archive", {}, ::archive_errno(writer.get()));
  };
  // The GNU tar format keeps a name's bytes as they are.
  ::archive_write_set_format_gnutar(writer.get());
  ::archive_write_add_filter_gzip(writer.get());
  CARREL_CHECK(written(::archive_write_open_fd(writer.get(), archive) == ARCHIVE_OK));
  const auto take = [&](const BundleEntry& each) -> Result<> {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(::archive_entry_new(),
                                                                         ::archive_entry_free);
    const bool is_file = S_ISREG(each.status.st_mode);
    ::archive_entry_copy_pathname(entry.get(), each.path.c_str());
    ::archive_entry_set_mode(entry.get(), (each.status.st_mode & S_IFMT) | each.mode());
    ::archive_entry_set_mtime(entry.get(), kBundleTime, 0);
    ::archive_entry_set_size(entry.get(), is_file ? each.status.st_size : 0);
    if (S_ISLNK(each.status.st_mode)) {
      CARREL_TRY(const std::string target, read_link(each.folder, each.name));
      ::archive_entry_copy_symlink(entry.get(), target.c_str());
    }
    CARREL_CHECK(written(::archive_write_header(writer.get(), entry.get()) >= ARCHIVE_WARN));
    if (!is_file) return {};
    return read_pieces(each, [&](std::string_view bytes) {
      return written(::archive_write_data(writer.get(), bytes.data(), bytes.size()) >= 0);
    });
  };
  CARREL_CHECK(walk_bundle(root.get(), "", take));
  return written(::archive_write_close(writer.get()) == ARCHIVE_OK);
}

}  // namespace carrel::content
