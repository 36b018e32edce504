#include "lib/async/pipes.h"

#include <unistd.h>
#include <cerrno>

namespace carrel {

Task<std::string_view> read_piece(WatchedFd* source, std::string* buffer) {
  buffer->resize(size_t{64} << 10U);
  while (source->get() >= 0) {
    co_await source->readable();
    const ssize_t count =
        source->get() >= 0 ? ::read(source->get(), buffer->data(), buffer->size()) : 0;
    if (count > 0) co_return std::string_view(buffer->data(), static_cast<size_t>(count));
    if (count == 0 || (errno != EAGAIN && errno != EINTR)) break;
  }
  co_return std::string_view();
}

Task<bool> write_all(WatchedFd* sink, std::string_view bytes) {
  while (!bytes.empty() && sink->get() >= 0) {
    const ssize_t count = ::write(sink->get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EAGAIN && errno != EINTR) break;
    if (count > 0) bytes.remove_prefix(static_cast<size_t>(count));
    if (count < 0) co_await sink->writable();
  }
  const bool wrote_all = bytes.empty();
  co_return wrote_all;
}

}  // namespace carrel
