#pragma once

#include "lib/json/json.h"
#include "lib/net/http.h"
#include "services/conversations/budgets.h"

namespace carrel::frontends::http {

// Reads one request's head and body.
class RequestReader {
 public:
  // `parser` is for JSON that is too large to parse on the loop. With `keeps_body`, the text that
  // read_text() gave is kept, in case the request must be relayed.
  RequestReader(net::Socket& socket, Worker& parser, Budgets& budgets, bool keeps_body)
      : socket_(&socket),
        parser_(parser),
        budgets_(budgets),
        keeps_body_(keeps_body),
        reader_(socket, net::HttpReader::Kind::request) {}

  const net::Head& head() const { return reader_.head(); }
  Task<Result<>> read_head() { return reader_.read_head(); }
  // Says whose budget the body's memory comes from.
  void charge_to(ConversationKey payer) { payer_ = std::move(payer); }
  const ConversationKey& payer() const { return payer_; }
  // Waits for the memory of a message of that size, and keeps it until the request ends.
  Task<Result<>> make_room(size_t size);
  // For a handler that holds the body's content for less time than the request lasts. The request
  // can no longer be relayed.
  Budgets::Lease take_room() {
    held_body_.reset();
    return std::move(room_);
  }
  Task<Result<std::string>> read_text(size_t limit, std::string_view what);
  // Returns null for an empty body. With `passes_on`, all numbers in the body keep their spelling:
  // see parse_json().
  Task<Result<json::value>> read_json(bool passes_on = false);
  // pass_body_to() copies a body of any size. Framing gives the bytes to write before and after
  // each piece.
  struct Framing {
    std::string (*before)(uint64_t size) = nullptr;
    std::string_view after;
  };
  Task<Result<uint64_t>> pass_body_to(net::Socket* other, Framing framing);

  // Returns the next piece of the body, which is valid until the next call and empty at the end.
  // With `patient`, the client may pause for any length of time.
  Task<Result<std::string_view>> read_piece(bool patient = false);

  bool has_read_body() const { return reader_.finished(); }
  const std::optional<std::string>& held_body() const { return held_body_; }

 private:
  Task<> invite_body();

  net::Socket* socket_;
  Worker& parser_;
  Budgets& budgets_;
  ConversationKey payer_;
  Budgets::Lease room_;
  bool keeps_body_;
  net::HttpReader reader_;
  std::optional<std::string> held_body_;
  bool invited_ = false;
};

}  // namespace carrel::frontends::http
