#include "lib/base/bulk.h"

#include <fcntl.h>
#include <sys/sendfile.h>

#include <algorithm>
#include <string>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr size_t kPiece = size_t{1} << 20U;

// Finishes a copy with read and write, from wherever sendfile or splice stopped. If a real error
// stopped them, it recurs here and is reported.
Result<uint64_t> copy_rest(int from, int to, uint64_t done, uint64_t size, std::string_view path) {
  std::string buffer(std::min<uint64_t>(size - done, kPiece / 4), '\0');
  while (done < size) {
    const auto count = read_some(from, buffer.data(), std::min(size - done, buffer.size()));
    if (!count) {
      return fail(count.error().code, concat(quote(path), ": ", count.error().message),
                  count.error().hint);
    }
    if (*count == 0) break;
    if (const int error = write_fully(to, {buffer.data(), *count})) {
      return fail_errno("write", path, error);
    }
    done += *count;
  }
  return done;
}

}  // namespace

Result<uint64_t> send_from_file(int file, int stream, uint64_t size, std::string_view path) {
  uint64_t done = 0;
  while (done < size) {
    const ssize_t count = ::sendfile(stream, file, nullptr, std::min(size - done, kPiece));
    if (count <= 0) break;
    done += static_cast<uint64_t>(count);
  }
  return copy_rest(file, stream, done, size, path);
}

Result<uint64_t> receive_into_file(int stream, int file, uint64_t size, std::string_view path) {
  if (size < kPiece) return copy_rest(stream, file, 0, size, path);
  CARREL_TRY(const Pipe pipe, make_pipe());
  ::fcntl(pipe.write.get(), F_SETPIPE_SZ, kPiece);
  uint64_t done = 0;
  while (done < size) {
    const ssize_t taken =
        ::splice(stream, nullptr, pipe.write.get(), nullptr, std::min(size - done, kPiece), 0);
    if (taken <= 0) break;
    const ssize_t put = ::splice(pipe.read.get(), nullptr, file, nullptr, taken, 0);
    CARREL_CHECK(copy_rest(pipe.read.get(), file, std::max<ssize_t>(put, 0), taken, path));
    done += static_cast<uint64_t>(taken);
  }
  return copy_rest(stream, file, done, size, path);
}

}  // namespace carrel
