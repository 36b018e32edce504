#include "sandbox/relayed_connection.h"
#include <netinet/in.h>
#include <sys/socket.h>
#include "lib/address/loopback.h"
#include "lib/net/tcp.h"

namespace carrel {
namespace {

// Uses TCP, because no other kind of socket can tell a reset from a normal close.
Result<SocketPair> make_tcp_pair() {
  const Fd listener = listen_on_loopback({});
  if (!listener) return fail_errno("carry a connection");
  const sockaddr_in place = local_address_of(listener);
  Fd ours(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!ours || ::connect(ours.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) != 0)
    return fail_errno("carry a connection");
  const sockaddr_in address = local_address_of(ours);
  // Any local program could have connected first.
  for (;;) {
    sockaddr_in peer{};
    socklen_t size = sizeof peer;
    Fd theirs(::accept4(listener.get(), reinterpret_cast<sockaddr*>(&peer), &size, SOCK_CLOEXEC));
    if (!theirs) return fail_errno("carry a connection");
    if (peer.sin_port == address.sin_port && peer.sin_addr.s_addr == address.sin_addr.s_addr)
      return SocketPair{std::move(ours), std::move(theirs)};
  }
}

Task<> copy_from_call(std::shared_ptr<net::Socket> socket, std::shared_ptr<Channel> call,
                      Action when_done) {
  bool is_whole = false;
  for (bool open = true; open;) {
    const Result<wire::Frame> frame = co_await call->next();
    open = frame && frame->kind != wire::Kind::result;
    if (open && frame->kind == wire::Kind::data) open = co_await socket->write(frame->payload);
    if (open && frame->kind == wire::Kind::eof) {
      is_whole = true;
      socket->end_output();
    }
  }
  is_whole ? socket->close() : socket->abort();
  call->close();
  when_done();
}

}  // namespace

Task<> copy_to_call(std::shared_ptr<net::Socket> socket, std::shared_ptr<Channel> call) {
  for (bool open = true; open;) {
    open = co_await socket->fill();
    const std::string_view bytes = socket->unread();
    if (open) open = co_await call->write(wire::Stream::in, bytes);
    socket->consume(bytes.size());
  }
  if (socket->broken()) call->close();
  call->send(wire::Kind::eof, wire::Stream::in);
}

Result<Fd> open_relayed_connection(Loop& loop, std::shared_ptr<Channel> call, Action when_done) {
  CARREL_TRY(SocketPair pair, make_tcp_pair());
  net::tune_connection(pair.ours);
  const auto socket = std::make_shared<net::Socket>(loop, std::move(pair.ours));
  loop.spawn(copy_to_call(socket, call));
  loop.spawn(copy_from_call(socket, std::move(call), std::move(when_done)));
  return std::move(pair.theirs);
}

}  // namespace carrel
