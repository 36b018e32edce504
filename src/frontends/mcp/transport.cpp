#include "frontends/mcp/transport.h"

#include <fcntl.h>
#include "lib/async/pipes.h"

namespace carrel::frontends::mcp {
namespace {

class ChannelTransport final : public Transport {
 public:
  ChannelTransport(std::shared_ptr<Channel> channel, wire::Stream output)
      : channel_(std::move(channel)), output_(output) {}

  Task<std::optional<std::string_view>> read() override {
    for (;;) {
      Result<wire::Frame> frame = co_await channel_->next();
      // A guest's reply says that the program has gone.
      if (!frame || frame->kind == wire::Kind::result) co_return std::nullopt;
      piece_ = std::move(frame->payload);
      if (frame->kind == wire::Kind::eof) co_return std::string_view();
      if (!piece_.empty()) co_return piece_;
    }
  }

  Task<bool> write(std::string_view bytes) override { return channel_->write(output_, bytes); }

 private:
  std::shared_ptr<Channel> channel_;
  wire::Stream output_;
  std::string piece_;
};

class DirectTransport final : public Transport {
 public:
  DirectTransport(Loop& loop, Fd input, Fd output)
      : input_(loop, std::move(input)), output_(loop, std::move(output)) {}

  Task<std::optional<std::string_view>> read() override {
    const std::string_view piece = co_await read_piece(&input_, &buffer_);
    if (input_.get() < 0) co_return std::nullopt;
    co_return piece;
  }

  Task<bool> write(std::string_view bytes) override { return write_all(&output_, bytes); }

  void close() override {
    input_.close();
    output_.close();
  }

 private:
  WatchedFd input_;
  WatchedFd output_;
  std::string buffer_;
};

}  // namespace

std::unique_ptr<Transport> channel_transport(std::shared_ptr<Channel> channel,
                                             wire::Stream output) {
  return std::make_unique<ChannelTransport>(std::move(channel), output);
}

Result<std::unique_ptr<Transport>> direct_transport(Loop& loop, const Fd& parcel) {
  std::array<char, 1> byte{};
  std::vector<Fd> streams;
  receive_with_descriptors(parcel.get(), byte, streams);
  if (streams.size() != 2)
    return fail(Code::io_error, "the daemon could not take the standard streams",
                "it may have too many files open");
  for (const Fd& each : streams) set_nonblocking(each.get());
  return std::make_unique<DirectTransport>(loop, std::move(streams[0]), std::move(streams[1]));
}

Result<std::unique_ptr<Transport>> socket_transport(Loop& loop, Fd socket) {
  set_nonblocking(socket.get());
  Fd copy(::fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) return fail_errno("take a socket");
  return std::make_unique<DirectTransport>(loop, std::move(socket), std::move(copy));
}

}  // namespace carrel::frontends::mcp
