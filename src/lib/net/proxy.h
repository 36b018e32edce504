#pragma once

#include "lib/net/http_stream.h"

// The HTTP proxy. It parses each message and writes it anew, so both peers agree on where it ends.
// Its users choose the streams, change the request's head, and give a filter for the response.
namespace carrel::net {

// The code of an error that only says that nobody reads a message any more.
inline constexpr Code kReceiverGone = Code::port_closed;

// Changes a response as it passes. An error ends the exchange.
class ResponseFilter {
 public:
  ResponseFilter() = default;
  ResponseFilter(const ResponseFilter&) = delete;
  ResponseFilter& operator=(const ResponseFilter&) = delete;
  virtual ~ResponseFilter() = default;

  // Gets the interim responses too.
  virtual Result<> take_head(Head& /*head*/, bool /*has_body*/) { return {}; }
  // If false, the rest are not called.
  virtual bool reads_body() const { return false; }
  // Takes bytes from the front of `input`, and returns those to pass on. It is called again while
  // input is left or has_output() is true. After an upgrade, it gets all that the server sends.
  virtual Result<std::string> take_body(std::string_view& /*input*/) { return ""; }
  virtual bool has_output() const { return false; }
  // While this is true, the client is sent nothing, not even the head, so an error leaves it free
  // for another exchange. take_body() must return no bytes meanwhile.
  virtual bool holds_response() const { return false; }
  // Returns the last bytes to pass on.
  virtual Result<std::string> take_end(Headers& /*trailers*/) { return ""; }
};

// Removes the headers that concern only one connection. Of upgrades, it keeps a WebSocket's, or
// with `any_upgrade` all but that to HTTP/2, whose requests would pass unseen.
void drop_hop_headers(Head& head, bool any_upgrade = false);

// One request's way from a client to a server, and its response's way back. The streams and the
// filter must outlive it.
class ProxyExchange {
 public:
  ProxyExchange(Loop& loop, HttpStream& client, HttpStream& server, Head request,
                ResponseFilter& filter)
      : loop_(loop),
        client_(client),
        server_(server),
        request_(std::move(request)),
        filter_(filter) {}

  // Run these two side by side, since a server may answer before it has read the body.

  // Fails if the client's body is malformed or cut short, but not if the server stops reading it.
  Task<Result<>> pass_request();
  // Unless has_answered() is true after an error, the client can still be sent a response.
  Task<Result<>> pass_response();

  bool has_answered() const { return has_answered_; }
  bool wants_tunnel() const {
    return request_.method == "CONNECT" || !request_.header("upgrade").empty();
  }
  bool has_tunnel() const { return has_tunnel_; }
  // Carries an upgraded connection until it ends, once both calls above have returned.
  Task<Result<>> pass_tunnel();

 private:
  Task<Result<>> pass_filtered(std::string_view input, HttpStream* to, Socket* tunnel);
  Task<Result<>> pass_response_body();

  Loop& loop_;
  HttpStream& client_;
  HttpStream& server_;
  Head request_;
  ResponseFilter& filter_;
  bool has_answered_ = false;
  bool has_tunnel_ = false;
};

// Answers a request in place of a server. Its connection takes no other.
Task<> answer_with_text(HttpStream* client, std::string method, int status, std::string text,
                        std::string_view type = "text/plain; charset=utf-8");

}  // namespace carrel::net
