#include "guest/file_calls.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include "base/bulk.h"
#include "base/files.h"
#include "base/system.h"
#include "base/text.h"
#include "guest/freezer.h"
#include "guest/port.h"
#include "wire/codec.h"
#include "wire/frame.h"
#include "wire/tree.h"

namespace carrel::guest {
namespace {

Result<> send(std::string_view bytes) {
  if (const int error = write_fully(STDOUT_FILENO, bytes)) return fail_errno("send", {}, error);
  return {};
}

Result<> require_regular(const struct stat& status, const std::string& path) {
  if (S_ISREG(status.st_mode)) return {};
  if (S_ISDIR(status.st_mode)) {
    return fail(Code::invalid_request, concat(quote(path), " is a folder"),
                "name a file in it; ls lists them");
  }
  return fail(Code::invalid_request, concat(quote(path), " is a socket, pipe or device"),
              "use a command for it");
}

// Where the content belongs: through every link, even if the last one points at nothing yet.
Result<std::string> follow_links(std::string path) {
  for (int hops = 0; hops < 40; ++hops) {
    const auto target = read_link(AT_FDCWD, path);
    if (!target) return path;
    path = resolve_against(parent_of(path), *target);
  }
  return fail_errno("write", path, ELOOP);
}

std::unexpected<Error> cut_short(const std::string& path) {
  return fail(Code::io_error, concat("the content for ", quote(path), " was cut short"),
              "the file is unchanged");
}

Result<> perform(const wire::ReadFile& call) {
  CARREL_TRY(const Fd file, open_path(call.path, O_RDONLY | O_NONBLOCK));
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) return fail_errno("read", call.path);
  CARREL_CHECK(require_regular(status, call.path));
  if (!call.sized) {
    CARREL_CHECK(send_from_file(file.get(), STDOUT_FILENO, UINT64_MAX, call.path));
    return {};
  }
  const auto size = static_cast<uint64_t>(status.st_size);
  if (size <= wire::kLargestData) {
    // Files of /proc state a size that has nothing to do with their content.
    CARREL_TRY(const std::string content, read_to_end(file.get(), size_t{64} << 20U));
    return send(wire::encode(uint64_t{content.size()}) + content);
  }
  CARREL_CHECK(send(wire::encode(size)));
  CARREL_TRY(const uint64_t sent, send_from_file(file.get(), STDOUT_FILENO, size, call.path));
  if (sent == size) return {};
  return fail(Code::io_error, concat(quote(call.path), " shrank while it was being read"),
              "read it again when nothing is writing to it");
}

Result<uint64_t> next_piece_size(const std::string& path) {
  std::array<char, sizeof(uint64_t)> bytes{};
  for (size_t have = 0; have < bytes.size();) {
    CARREL_TRY(const size_t count,
               read_some(STDIN_FILENO, bytes.data() + have, bytes.size() - have));
    if (count == 0) return cut_short(path);
    have += count;
  }
  return wire::decode<uint64_t>({bytes.data(), bytes.size()});
}

// Returns the size of the whole.
Result<uint64_t> receive_content(int file, const std::string& path) {
  for (uint64_t total = 0;;) {
    CARREL_TRY(const uint64_t size, next_piece_size(path));
    if (size == 0) return total;
    CARREL_TRY(const uint64_t received, receive_into_file(STDIN_FILENO, file, size, path));
    if (received != size) return cut_short(path);
    total += size;
  }
}

// For a file that a rename would part from its other names or its owner, or cannot replace.
Result<> write_in_place(const std::string& path) {
  const std::string name = "/tmp/.carrel-" + random_id();
  CARREL_TRY(const Fd spool, open_path(name, O_RDWR | O_CREAT | O_EXCL, 0600));
  ::unlink(name.c_str());
  CARREL_TRY(const uint64_t size, receive_content(spool.get(), path));
  CARREL_TRY(const Fd file, open_path(path, O_WRONLY | O_NONBLOCK));
  // Claim the space first, so that a full disk leaves the old content alone.
  if (::fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size)) != 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    return fail_errno("write", path);
  }
  ::lseek(spool.get(), 0, SEEK_SET);
  CARREL_CHECK(send_from_file(spool.get(), file.get(), size, path));
  if (::ftruncate(file.get(), static_cast<off_t>(size)) != 0) return fail_errno("write", path);
  return {};
}

// Call this right after `access` has failed. Only an attempt counts as a denial, so it makes one.
std::unexpected<Error> refused_write(const std::string& path) {
  const int number = errno;
  if (number == EROFS || number == EACCES)
    std::ignore = open_path(path, O_WRONLY | O_CREAT | O_NONBLOCK, 0666);
  return fail_errno("write", path, number);
}

bool is_mount_point(const std::string& path) {
  struct statx status{};
  return ::statx(AT_FDCWD, path.c_str(), 0, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

Result<> perform(const wire::WriteFile& call) {
  if (call.path.ends_with('/')) {
    return fail(Code::invalid_request, concat(quote(call.path), " names a folder"),
                "add a file name");
  }
  CARREL_TRY(const std::string path, follow_links(call.path));
  const std::string folder = parent_of(path);
  struct stat status{};
  const bool replacing = ::stat(path.c_str(), &status) == 0;
  if (replacing) {
    // A hidden file looks like a device.
    if (S_ISCHR(status.st_mode) && is_mount_point(path))
      CARREL_CHECK(open_path(path, O_WRONLY | O_NONBLOCK | O_NOCTTY));
    CARREL_CHECK(require_regular(status, call.path));
    if (::access(path.c_str(), W_OK) != 0) return refused_write(call.path);
    if (is_mount_point(path) || status.st_nlink > 1 || status.st_uid != ::getuid() ||
        ::access(folder.c_str(), W_OK) != 0) {
      return write_in_place(call.path);
    }
  }
  CARREL_CHECK(make_directories(folder, 0777));
  if (::access(folder.c_str(), W_OK) != 0) return refused_write(call.path);
  CARREL_TRY(const Fd parent, open_path(folder, O_PATH | O_DIRECTORY));
  CARREL_TRY(PendingFile file, PendingFile::create(parent.get(), name_of(path), 0666));
  if (replacing && ::fchmod(file.fd(), status.st_mode & 07777U) != 0) {
    return fail_errno("keep the mode of", call.path);
  }
  CARREL_CHECK(receive_content(file.fd(), call.path));
  return file.commit();
}

Result<> perform(const wire::StreamToFile& call) {
  CARREL_TRY(const Fd file, open_path(call.path, O_WRONLY | O_CREAT | O_EXCL, 0666));
  CARREL_CHECK(receive_into_file(STDIN_FILENO, file.get(), UINT64_MAX, call.path));
  return {};
}

Result<> perform(const wire::RemoveFile& call) {
  const std::string name = name_of(call.path);
  if (name.empty() || name == "." || name == "..") {
    return fail(Code::invalid_request, concat(quote(call.path), " cannot be removed"),
                "name a file or a folder by its own name");
  }
  if (::unlink(call.path.c_str()) == 0) return {};
  if (errno != EISDIR) return fail_errno("remove", call.path);
  if (call.recursive) return remove_tree(call.path);
  if (::rmdir(call.path.c_str()) == 0) return {};
  if (errno != ENOTEMPTY) return fail_errno("remove", call.path);
  return fail(Code::invalid_request, concat(quote(call.path), " is a folder that is not empty"),
              "add recursive=true to remove it with all that it holds");
}

Result<> perform(const wire::PackTree& call) {
  return wire::pack_tree_to(call.path, STDOUT_FILENO);
}

Result<> perform(const wire::UnpackTree& call) {
  return wire::unpack_tree_from(call.destination, call.source_name, STDIN_FILENO);
}

Result<> perform(const wire::ConnectPort& call) { return relay_port(call.port); }

Result<> perform(const wire::Freeze& /*call*/) { return hold_still(); }

Result<> perform(const auto& /*other*/) {
  return fail(Code::protocol_error, "it is not a file call");
}

}  // namespace

Result<> perform_file_call(const wire::GuestCall& call) {
  return std::visit([](const auto& each) { return perform(each); }, call);
}

}  // namespace carrel::guest
