#include "protocol/transport.h"

#include "lib/base/system.h"

namespace carrel::wire {

Result<bool> receive(int socket, Session& session) {
  // The buffer is left uninitialised, so that only the pages that a read fills are touched.
  std::array<char, kHeaderSize + kLargestData> buffer;
  std::vector<Fd> descriptors;
  const ssize_t count = receive_with_descriptors(socket, buffer, descriptors);
  if (count < 0) {
    if (errno == EAGAIN || errno == EINTR) return true;
    if (errno == ECONNRESET) return false;
    return fail_errno("read from the peer");
  }
  session.feed({buffer.data(), static_cast<size_t>(count)}, std::move(descriptors));
  return count > 0;
}

Result<> flush(int socket, Session& session) {
  while (session.backlog() > 0) {
    const auto [bytes, descriptor] = session.output();
    const ssize_t count =
        send_with_descriptors(socket, bytes, {&descriptor, descriptor >= 0 ? 1U : 0U});
    if (count >= 0) {
      session.wrote(static_cast<size_t>(count));
    } else if (errno == EPIPE || errno == ECONNRESET) {
      // Discard the output without failing: the peer's last frames may still be unread, so
      // receive() is left to report the end.
      session.wrote(bytes.size());
    } else if (errno == EAGAIN) {
      return {};
    } else if (errno != EINTR) {
      return fail_errno("write to the peer");
    }
  }
  return {};
}

}  // namespace carrel::wire
