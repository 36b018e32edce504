#pragma once

#include <deque>
#include <memory>

#include "lib/net/http.h"
#include "lib/net/socket.h"

struct wslay_event_context;

namespace carrel::net {

inline constexpr size_t kLargestWebSocketMessage = size_t{1} << 20U;

// The value of Sec-WebSocket-Accept for a Sec-WebSocket-Key.
std::string websocket_accept(std::string_view key);
// The client's side of the handshake: the headers to send, and the check of the response.
Headers websocket_request_headers(const std::string& key);
bool accepts_websocket(const Head& response, std::string_view key);

// A WebSocket connection whose handshake is done. One task may receive while others send. wslay
// does the framing, because it does no I/O and so runs on net::Socket. Beast's WebSocket would need
// Asio's streams, and its templates are slow to compile.
class WebSocket {
 public:
  enum class Side : uint8_t { client, server };
  struct Message {
    bool is_text = false;
    std::string bytes;
  };

  WebSocket(Loop& loop, std::shared_ptr<Socket> socket, Side side);
  WebSocket(const WebSocket&) = delete;
  WebSocket& operator=(const WebSocket&) = delete;
  ~WebSocket();

  // Returns the next message, or nullopt once the peer has closed or broken the protocol. Answers
  // pings while it waits.
  Task<std::optional<Message>> receive();
  // False if the peer has gone.
  Task<bool> send(bool is_text, std::string_view bytes);
  Task<> close(uint16_t code);

  Socket& socket() const { return *socket_; }

 private:
  Task<bool> flush();

  std::shared_ptr<Socket> socket_;
  wslay_event_context* context_ = nullptr;
  std::deque<Message> inbox_;
  std::string output_;
  Mutex writing_;
};

// Carries a byte stream in binary messages, both ways, until either side ends. Closes `plain`.
Task<> bridge(Loop* loop, std::shared_ptr<WebSocket> framed, std::shared_ptr<Socket> plain);

}  // namespace carrel::net
