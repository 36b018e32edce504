#pragma once

#include "lib/json/json.h"
#include "lib/net/http.h"

namespace carrel::frontends::http {

// Reads one request's head and body.
class RequestReader {
 public:
  // `parser` is for JSON that is too large to parse on the loop. With `keeps_body`, the text that
  // read_text() gave is kept, in case the request must be relayed.
  RequestReader(net::Socket& socket, Worker& parser, bool keeps_body)
      : socket_(&socket),
        parser_(parser),
        keeps_body_(keeps_body),
        reader_(socket, net::HttpReader::Kind::request) {}

  const net::Head& head() const { return reader_.head(); }
  Task<Result<>> read_head() { return reader_.read_head(); }
  Task<Result<std::string>> read_text(size_t limit, std::string_view what);
  // Null for an empty body.
  // With `passes_on`, the numbers of the whole body keep their spelling: see parse_json().
  Task<Result<json::value>> read_json(bool passes_on = false);
  // Passes on a body of any size. The framing gives what must stand before each piece, and after
  // it.
  struct Framing {
    std::string (*before)(uint64_t size) = nullptr;
    std::string_view after;
  };
  Task<Result<uint64_t>> pass_body_to(net::Socket* other, Framing framing);

  // The next part of the body, valid until the next call. Empty at the end. A body that may rest
  // for any time is `patient`.
  Task<Result<std::string_view>> read_piece(bool patient = false);

  bool has_read_body() const { return reader_.finished(); }
  const std::optional<std::string>& held_body() const { return held_body_; }

 private:
  Task<> invite_body();

  net::Socket* socket_;
  Worker& parser_;
  bool keeps_body_;
  net::HttpReader reader_;
  std::optional<std::string> held_body_;
  bool invited_ = false;
};

}  // namespace carrel::frontends::http
