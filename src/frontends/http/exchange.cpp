#include "frontends/http/exchange.h"

namespace carrel::frontends::http {

Exchange::Exchange(const Shared& shared, std::shared_ptr<net::Socket> socket)
    : request(*socket, shared.parser, shared.services.membership.is_shared()),
      response(shared.services.loop, socket, request, cancellation),
      shared_(shared),
      socket_(std::move(socket)) {}

void Exchange::interrupt(Error reason) {
  if (interruption_) return;
  interruption_ = std::move(reason);
  response.close_afterwards();
  cancellation.cancel();
  if (!request.has_read_body()) socket_->end_input();
}

Task<> Exchange::finish(Result<> outcome) {
  if (!outcome && cancellation.cancelled() && socket_->peer_has_closed()) {
    outcome = fail(Code::invalid_request,
                   "the client closed its side of the connection, which cancels the request",
                   "keep it open until the response has come");
  }
  if (!outcome && interruption_) outcome = std::unexpected(*interruption_);
  return response.finish(std::move(outcome));
}

}  // namespace carrel::frontends::http
