#include "guest/file_calls.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/text.h"
#include "wire/frame.h"
#include "wire/tree.h"

namespace carrel::guest {
namespace {

Result<uint64_t> copy_bytes(int from, int to, std::string_view path) {
  std::string buffer(wire::kLargestData, '\0');
  for (uint64_t total = 0;;) {
    const auto count = read_some(from, buffer.data(), buffer.size());
    if (!count) return fail(count.error().code, concat(quote(path), ": ", count.error().message));
    if (*count == 0) return total;
    if (const int error = write_fully(to, {buffer.data(), *count})) {
      return fail_errno("write", path, error);
    }
    total += *count;
  }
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
  CARREL_CHECK(copy_bytes(file.get(), STDOUT_FILENO, call.path));
  return {};
}

// For a file that a rename would part from its other names or its owner, or cannot replace.
Result<> write_in_place(const wire::WriteFile& call) {
  CARREL_TRY(const std::string content, read_to_end(STDIN_FILENO, call.size));
  if (content.size() != call.size) return cut_short(call.path);
  CARREL_TRY(const Fd file, open_path(call.path, O_WRONLY | O_NONBLOCK));
  // Claim the space first, so that a full disk leaves the old content alone.
  if (::fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(call.size)) != 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    return fail_errno("write", call.path);
  }
  if (const int error = write_fully(file.get(), content))
    return fail_errno("write", call.path, error);
  if (::ftruncate(file.get(), static_cast<off_t>(call.size)) != 0)
    return fail_errno("write", call.path);
  return {};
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
    CARREL_CHECK(require_regular(status, call.path));
    if (::access(path.c_str(), W_OK) != 0) return fail_errno("write", call.path);
    if (status.st_nlink > 1 || status.st_uid != ::getuid() || ::access(folder.c_str(), W_OK) != 0) {
      return write_in_place(call);
    }
  }
  CARREL_CHECK(make_directories(folder, 0777));
  if (::access(folder.c_str(), W_OK) != 0) return fail_errno("write", call.path);
  CARREL_TRY(const Fd parent, open_path(folder, O_PATH | O_DIRECTORY));
  CARREL_TRY(PendingFile file, PendingFile::create(parent.get(), name_of(path), 0666));
  if (replacing && ::fchmod(file.fd(), status.st_mode & 07777U) != 0) {
    return fail_errno("keep the mode of", call.path);
  }
  CARREL_TRY(const uint64_t written, copy_bytes(STDIN_FILENO, file.fd(), call.path));
  if (written != call.size) return cut_short(call.path);
  return file.commit();
}

Result<> perform(const wire::StreamToFile& call) {
  CARREL_TRY(const Fd file, open_path(call.path, O_WRONLY | O_CREAT | O_EXCL, 0666));
  CARREL_CHECK(copy_bytes(STDIN_FILENO, file.get(), call.path));
  return {};
}

Result<> perform(const wire::PackTree& call) {
  return wire::pack_tree(call.path, [](std::string_view bytes) -> Result<> {
    if (const int error = write_fully(STDOUT_FILENO, bytes)) return fail_errno("send", {}, error);
    return {};
  });
}

Result<> perform(const wire::UnpackTree& call) {
  std::string buffer(wire::kLargestData, '\0');
  return wire::unpack_tree(call.destination, call.source_name, [&]() -> Result<std::string_view> {
    CARREL_TRY(const size_t count, read_some(STDIN_FILENO, buffer.data(), buffer.size()));
    return std::string_view(buffer.data(), count);
  });
}

Result<> perform(const wire::Execute& /*call*/) {
  return fail(Code::protocol_error, "a command is not a file call");
}

}  // namespace

Result<> perform_file_call(const wire::GuestCall& call) {
  return std::visit([](const auto& each) { return perform(each); }, call);
}

}  // namespace carrel::guest
