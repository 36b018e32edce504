#include "frontends/http/exchange.h"

namespace carrel::frontends::http {

Exchange::Exchange(const Shared& shared, std::shared_ptr<net::Socket> socket, Budgets::Lease& place)
    : request(*socket, shared.parser, shared.services.budgets,
              shared.services.membership.is_shared()),
      response(shared.services.loop, socket, request, cancellation),
      shared_(shared),
      socket_(std::move(socket)),
      place_(place) {}

Task<Result<>> Exchange::admit(std::string conversation) {
  // About what a short command costs the event loop.
  constexpr auto kWorkOfRequest = std::chrono::microseconds(300);
  const std::string tenant = who()->scope.tenant;
  Budgets& budgets = services().budgets;
  request.charge_to({tenant, std::move(conversation)});
  // The owner must always get in, and another node has counted its own callers.
  if (origin != Origin::node && !who()->token.empty()) {
    place_ = {};
    Result<Budgets::Lease> place = budgets.room_for_connection(tenant);
    if (!place) response.close_afterwards();
    CARREL_CO_TRY(place_, std::move(place));
  }
  co_await budgets.pace_tenant(tenant, kWorkOfRequest);
  co_return Result<>();
}

Task<Result<std::shared_ptr<SandboxHandle>>> Exchange::peek_at_sandbox() const {
  CARREL_CO_TRY(auto sandbox, co_await conversations().peek(who(), id()));
  const auto booked = services().conversation_services.bookings.find(id());
  if (booked && booked->booking->is_paused()) sandbox.reset();
  co_return sandbox;
}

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
