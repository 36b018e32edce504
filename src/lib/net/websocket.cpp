#include "lib/net/websocket.h"

#include <wslay/wslay.h>

#include <cstring>

#include "lib/base/text.h"
#include "lib/crypto/crypto.h"

namespace carrel::net {
namespace {

constexpr uint16_t kNormalClosure = 1000;

Task<> carry_inwards(std::shared_ptr<WebSocket> framed, std::shared_ptr<Socket> plain) {
  for (;;) {
    const auto message = co_await framed->receive();
    if (!message) break;
    // Carry on if this write fails: bytes that the peer of `plain` has already written must still
    // be forwarded.
    co_await plain->write(message->bytes);
  }
  plain->close();
}

}  // namespace

std::string websocket_accept(std::string_view key) {
  return to_base64(sha1_of(concat(key, "258EAFA5-E914-47DA-95CA-C5AB0DC85B11")));
}

Headers websocket_request_headers(const std::string& key) {
  return {{"Connection", "Upgrade"},
          {"Upgrade", "websocket"},
          {"Sec-WebSocket-Version", "13"},
          {"Sec-WebSocket-Key", key}};
}

bool accepts_websocket(const Head& response, std::string_view key) {
  return response.status == 101 && response.header("sec-websocket-accept") == websocket_accept(key);
}

WebSocket::WebSocket(Loop& loop, std::shared_ptr<Socket> socket, Side side)
    : socket_(std::move(socket)), writing_(loop) {
  // wslay does no I/O here: it reads what the socket has buffered, and writes to a string.
  wslay_event_callbacks callbacks{};
  callbacks.recv_callback = [](wslay_event_context* context, uint8_t* buffer, size_t size, int,
                               void* self) -> ssize_t {
    Socket& source = *static_cast<WebSocket*>(self)->socket_;
    const size_t count = source.unread().copy(reinterpret_cast<char*>(buffer), size);
    source.consume(count);
    if (count > 0) return static_cast<ssize_t>(count);
    ::wslay_event_set_error(context, WSLAY_ERR_WOULDBLOCK);
    return -1;
  };
  callbacks.send_callback = [](wslay_event_context*, const uint8_t* bytes, size_t size, int,
                               void* self) {
    static_cast<WebSocket*>(self)->output_.append(reinterpret_cast<const char*>(bytes), size);
    return static_cast<ssize_t>(size);
  };
  callbacks.genmask_callback = [](wslay_event_context*, uint8_t* mask, size_t size, void*) {
    random_bytes(size).copy(reinterpret_cast<char*>(mask), size);
    return 0;
  };
  callbacks.on_msg_recv_callback = [](wslay_event_context*,
                                      const wslay_event_on_msg_recv_arg* message, void* self) {
    if (wslay_is_ctrl_frame(message->opcode) || message->msg_length == 0) return;
    static_cast<WebSocket*>(self)->inbox_.push_back(
        {message->opcode == WSLAY_TEXT_FRAME,
         {reinterpret_cast<const char*>(message->msg), message->msg_length}});
  };
  const auto initialise =
      side == Side::server ? ::wslay_event_context_server_init : ::wslay_event_context_client_init;
  if (initialise(&context_, &callbacks, this) != 0) throw std::bad_alloc();
  ::wslay_event_config_set_max_recv_msg_length(context_, kLargestWebSocketMessage);
}

WebSocket::~WebSocket() { ::wslay_event_context_free(context_); }

Task<bool> WebSocket::flush() {
  const Mutex::Lock lock = co_await writing_.lock();
  if (::wslay_event_send(context_) != 0) co_return false;
  const std::string bytes = std::exchange(output_, {});
  co_return co_await socket_->write(bytes);
}

Task<std::optional<WebSocket::Message>> WebSocket::receive() {
  while (inbox_.empty()) {
    if (::wslay_event_want_read(context_) == 0) co_return std::nullopt;
    const bool open = co_await socket_->fill_to(1);
    const size_t queued = ::wslay_event_get_queued_msg_count(context_);
    if (!open || ::wslay_event_recv(context_) != 0) co_return std::nullopt;
    // Flush only if wslay has queued a reply of its own, such as a pong. Otherwise a blocked sender
    // would block receiving too.
    if (::wslay_event_get_queued_msg_count(context_) > queued) co_await flush();
  }
  Message message = std::move(inbox_.front());
  inbox_.pop_front();
  co_return message;
}

Task<bool> WebSocket::send(bool is_text, std::string_view bytes) {
  const wslay_event_msg message{
      static_cast<uint8_t>(is_text ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME),
      reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  if (::wslay_event_queue_msg(context_, &message) != 0) co_return false;
  co_return co_await flush();
}

Task<> WebSocket::close(uint16_t code) {
  if (::wslay_event_queue_close(context_, code, nullptr, 0) == 0) co_await flush();
}

Task<> bridge(Loop* loop, std::shared_ptr<WebSocket> framed, std::shared_ptr<Socket> plain) {
  const SideTask inwards(*loop, carry_inwards(framed, plain));
  for (bool open = true; open;) {
    open = co_await plain->fill();
    const std::string bytes(plain->unread());
    plain->consume(bytes.size());
    if (open) open = co_await framed->send(false, bytes);
  }
  plain->close();
  framed->socket().limit_waits(std::nullopt, Clock::now() + std::chrono::seconds(5));
  co_await framed->close(kNormalClosure);
  framed->socket().end_output();
  co_await inwards.join();
}

}  // namespace carrel::net
