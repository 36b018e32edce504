#include "backends/remote/pacing.h"
#include <sys/socket.h>
#include "lib/async/pipes.h"
#include "lib/base/text.h"
#include "protocol/host_options.h"

namespace carrel::remote {

namespace {

struct PacedStream {
  PacedStream(Loop& loop, Fd to_host, Fd to_link)
      : host(loop, std::move(to_host)), link(loop, std::move(to_link)), writing(loop) {}

  WatchedFd host;
  WatchedFd link;
  Mutex writing;
};

Task<bool> send_paced(PacedStream* stream, size_t acknowledged, std::string_view bytes) {
  const wire::PacedHeader header{static_cast<uint32_t>(acknowledged),
                                 static_cast<uint32_t>(bytes.size())};
  const std::string piece =
      concat(std::string_view(reinterpret_cast<const char*>(&header), sizeof header), bytes);
  const Mutex::Lock lock = co_await stream->writing.lock();
  co_return co_await write_all(&stream->host, piece);
}

Task<> carry_to_paced_host(std::shared_ptr<PacedStream> stream) {
  std::string buffer;
  for (bool open = true; open;) {
    const std::string_view bytes = co_await read_piece(&stream->link, &buffer);
    open = !bytes.empty();
    if (open) open = co_await send_paced(stream.get(), 0, bytes);
  }
  stream->host.close();
  stream->link.close();
}

Task<> carry_from_paced_host(std::shared_ptr<PacedStream> stream) {
  std::string buffer;
  for (bool open = true; open;) {
    const std::string_view bytes = co_await read_piece(&stream->host, &buffer);
    open = !bytes.empty();
    if (open) open = co_await write_all(&stream->link, bytes);
    if (open) open = co_await send_paced(stream.get(), bytes.size(), {});
  }
  // The link reads what is left and then closes its end, which ends the other direction.
  ::shutdown(stream->link.get(), SHUT_WR);
}

}  // namespace

Result<Fd> pace_stream(Loop& loop, Fd stream) {
  CARREL_TRY(SocketPair pair, make_bulk_socket_pair());
  set_nonblocking(pair.ours.get());
  set_nonblocking(pair.theirs.get());
  const auto paced = std::make_shared<PacedStream>(loop, std::move(stream), std::move(pair.theirs));
  loop.spawn(carry_to_paced_host(paced));
  loop.spawn(carry_from_paced_host(paced));
  return std::move(pair.ours);
}

}  // namespace carrel::remote
