#include "frontends/e2b/connect.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"

namespace carrel::frontends::e2b {

std::string envelope(std::string_view json, bool is_last) {
  return net::envelope(is_last ? 2 : 0, json);
}

Task<Result<std::optional<json::value>>> next_message(http::Exchange* exchange,
                                                      MessageReader* reader, bool patient) {
  for (;;) {
    CARREL_CO_TRY(auto message, reader->next());
    if (message) co_return message;
    if (const auto size = reader->take_announced_size())
      CARREL_CO_CHECK(co_await exchange->request.make_room(*size));
    CARREL_CO_TRY(const std::string_view piece, co_await exchange->request.read_piece(patient));
    if (piece.empty()) break;
    reader->feed(piece);
  }
  CARREL_CO_CHECK(reader->finish());
  co_return std::optional<json::value>();
}

Result<Pace> pace_of(const net::Head& head) {
  const auto number_in = [&](std::string_view name) -> Result<std::optional<uint64_t>> {
    const std::string_view text = head.header(name);
    if (text.empty()) return std::nullopt;
    // The Connect protocol allows at most ten digits.
    if (const auto number = parse_unsigned(text); number && text.size() <= 10) return number;
    return fail(Code::invalid_request, concat("the header ", name, " is ", quote(text)),
                "give a whole number");
  };
  Pace pace;
  CARREL_TRY(const auto timeout, number_in("connect-timeout-ms"));
  CARREL_TRY(const auto keepalive, number_in("keepalive-ping-interval"));
  if (timeout.value_or(0) > 0) pace.timeout.emplace(*timeout);
  if (keepalive.value_or(0) > 0)
    pace.keepalive = std::chrono::seconds(std::min<uint64_t>(*keepalive, 3600));
  return pace;
}

ResponseStream::ResponseStream(http::Exchange& exchange, Pace pace, std::shared_ptr<Event> changed)
    : exchange_(exchange), pace_(pace), changed_(std::move(changed)) {
  exchange.cancellation.when_cancelled([changed = changed_] { changed->notify(); });
}

Result<> ResponseStream::check() const {
  if (pace_.timeout && Clock::now() >= began_ + *pace_.timeout)
    return fail(Code::timed_out,
                concat("the stream has reached its timeout of ", format_duration(*pace_.timeout)));
  return exchange_.cancellation.check();
}

Task<Result<>> ResponseStream::send(std::string envelopes) {
  CARREL_CO_CHECK(check());
  last_sent_ = Clock::now();
  co_return co_await exchange_.response.send_piece(kStreamType, envelopes, false);
}

Task<Result<>> ResponseStream::end(std::string envelopes) {
  return exchange_.response.send_piece(kStreamType, envelopes.append(envelope("{}", true)), true);
}

Task<Result<>> ResponseStream::wait(std::string_view keepalive) {
  CARREL_CO_CHECK(check());
  Clock::time_point until =
      (exchange_.response.is_answered() ? last_sent_ : Clock::now()) + pace_.keepalive;
  if (Clock::now() >= until) co_return co_await send(envelope(keepalive));
  if (pace_.timeout) until = std::min(until, began_ + *pace_.timeout);
  co_await changed_->wait_until(until);
  co_return Result<>();
}

}  // namespace carrel::frontends::e2b
