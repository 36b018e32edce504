#include "frontends/http/exchange.h"

#include "lib/base/quantity.h"
#include "lib/base/text.h"

namespace carrel::frontends::http {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestPauseInBody = 30s;
constexpr auto kLongestTextBody = 120s;
// Proxies cut a stream that has been silent for a minute or so.
constexpr auto kHeartbeat = 15s;
constexpr size_t kLargestJsonOnLoop = size_t{128} << 10U;

std::unexpected<Error> client_gone() { return fail(Code::io_error, "the client has gone"); }

}  // namespace

int http_status(Code code) {
  switch (code) {
    case Code::invalid_request:
    case Code::invalid_environment:
    case Code::unknown_provider:
    case Code::unenforceable:
    case Code::tool_undeliverable:
    case Code::unknown_harness:
    case Code::budget_exceeded:
      return 400;
    case Code::unauthenticated:
      return 401;
    case Code::forbidden:
    case Code::not_granted:
      return 403;
    case Code::not_found:
    case Code::unknown_tool:
      return 404;
    case Code::too_slow:
      return 408;
    case Code::environment_mismatch:
    case Code::image_unavailable:
    case Code::version_mismatch:
    case Code::conflict:
    case Code::turn_in_progress:
      return 409;
    case Code::too_large:
      return 413;
    case Code::io_error:
      return 500;
    case Code::sandbox_lost:
    case Code::protocol_error:
    case Code::port_closed:
    case Code::tool_failed:
    case Code::tools_not_delivered:
    case Code::harness_failed:
    case Code::model_refused:
    case Code::model_error:
    case Code::check_failed:
      return 502;
    case Code::at_capacity:
    case Code::provider_unavailable:
    case Code::daemon_unavailable:
    case Code::tool_unavailable:
    case Code::node_unavailable:
    case Code::owned_elsewhere:
      return 503;
    case Code::timed_out:
      return 504;
  }
  std::unreachable();
}

Exchange::Exchange(const Shared& shared, std::shared_ptr<net::Socket> socket)
    : shared_(shared),
      socket_(std::move(socket)),
      reader_(*socket_, net::HttpReader::Kind::request),
      writing_(shared.services.loop),
      phase_changed_(shared.services.loop) {}

Task<> Exchange::invite_body() {
  if (!std::exchange(invited_, true) && !reader_.finished() &&
      head().lists("expect", "100-continue"))
    co_await socket_->write("HTTP/1.1 100 Continue\r\n\r\n");
}

Task<Result<std::string>> Exchange::read_text(size_t limit, std::string_view what) {
  const auto too_large = [&] {
    return fail(Code::too_large, concat(what, " is over the limit of ", format_size(limit)),
                "send large content through the files route, which has no limit");
  };
  if (head().content_length.value_or(0) > limit) co_return too_large();
  co_await invite_body();
  socket_->limit_waits(kLongestPauseInBody, Clock::now() + kLongestTextBody);
  std::string text;
  while (!reader_.finished()) {
    CARREL_CO_TRY(const std::string_view piece, co_await reader_.read_body());
    if (text.append(piece).size() > limit) co_return too_large();
  }
  socket_->limit_waits(std::nullopt, std::nullopt);
  if (services().membership.is_shared()) held_body_ = text;
  co_return text;
}

Task<Result<json::value>> Exchange::read_json(bool passes_on) {
  CARREL_CO_TRY(const std::string text, co_await read_text(kLargestJson, "the JSON body"));
  if (trim(text).empty()) co_return json::value();
  const auto parse = [&] {
    // A tool's arguments over MCP, and a client tool's result on either of its routes.
    return passes_on
               ? parse_json(text, "the body", {kWholeJson})
               : parse_json(text, "the body", {"params/arguments", "resume/result", "result"});
  };
  if (text.size() <= kLargestJsonOnLoop) co_return parse();
  co_return co_await shared_.parser.run(parse);
}

Task<Result<uint64_t>> Exchange::pass_body_to(net::Socket* other, Framing framing) {
  co_await invite_body();
  socket_->limit_waits(kLongestPauseInBody, std::nullopt);
  const auto before = [&](uint64_t size) {
    return framing.before != nullptr ? framing.before(size) : "";
  };
  uint64_t total = head().content_length.value_or(0);
  bool open = true;
  if (total > 0) {
    const std::string start = before(total);
    co_await other->write(start);
    CARREL_CO_CHECK(co_await reader_.pass_body_to(other));
    open = co_await other->write(framing.after);
  }
  while (open && !reader_.finished()) {
    CARREL_CO_TRY(const std::string_view piece, co_await reader_.read_body());
    const std::string framed =
        piece.empty() ? "" : concat(before(piece.size()), piece, framing.after);
    total += piece.size();
    open = co_await other->write(framed);
  }
  if (!open) co_return fail(Code::io_error, "the body was not taken");
  co_return total;
}

Task<Result<std::string_view>> Exchange::read_piece(bool patient) {
  co_await invite_body();
  if (!patient) socket_->limit_waits(kLongestPauseInBody, std::nullopt);
  co_return co_await reader_.read_body();
}

std::string Exchange::start_response(int status, std::string_view type,
                                     std::optional<uint64_t> size) {
  status_ = status;
  phase_ = Phase::answered;
  // What is left of a body must not be read as the next request.
  keep_alive_ = keep_alive_ && head().keep_alive && head().is_http_1_1 && reader_.finished();
  if (!type.empty()) add_header("Content-Type", std::string(type));
  if (size && status != 204) add_header("Content-Length", concat(*size));
  if (!size && head().is_http_1_1) add_header("Transfer-Encoding", "chunked");
  if (!keep_alive_) add_header("Connection", "close");
  if (std::ranges::count(headers_, "Cache-Control", &net::Headers::value_type::first) == 0)
    add_header("Cache-Control", "no-store");
  add_header("X-Content-Type-Options", "nosniff");
  return net::format_head(net::status_line(status), headers_);
}

std::string Exchange::start_relayed(int status, net::Headers headers, bool is_framed) {
  status_ = status;
  phase_ = Phase::answered;
  keep_alive_ =
      keep_alive_ && is_framed && head().keep_alive && head().is_http_1_1 && reader_.finished();
  if (!keep_alive_) headers.emplace_back("connection", status == 101 ? "Upgrade" : "close");
  return net::format_head(net::status_line(status), headers);
}

Task<Result<>> Exchange::write(std::string bytes) {
  const Mutex::Lock lock = co_await writing_.lock();
  const bool written = co_await socket_->write(bytes);
  if (written) co_return Result<>();
  keep_alive_ = false;
  cancellation.cancel();
  co_return client_gone();
}

Task<Result<>> Exchange::write_piece(const std::string& bytes) {
  return write(head().is_http_1_1 ? net::format_chunk(bytes) : bytes);
}

Task<Result<>> Exchange::reply(const json::value& value, int status) {
  return reply_text(json_text(value) + "\n", kJsonType, status);
}

Task<Result<>> Exchange::reply_text(std::string text, std::string_view type, int status) {
  const std::string start = start_response(status, type, text.size());
  return write(head().method == "HEAD" ? start : start + text);
}

Task<Result<>> Exchange::reply_from(net::Socket* source, uint64_t size) {
  CARREL_CO_CHECK(co_await write(start_response(200, kBytesType, size)));
  if (head().method == "HEAD") co_return Result<>();
  const uint64_t passed = co_await source->pass_to(socket_.get(), size);
  if (passed < size) co_return fail(Code::io_error, "the file was cut short");
  co_return Result<>();
}

Task<Result<>> Exchange::begin_events() {
  add_header("X-Accel-Buffering", "no");
  const std::string start = start_response(200, kEventsType, std::nullopt);
  phase_ = Phase::events;
  heartbeat_.emplace(services().loop, keep_stream_alive());
  return write(start);
}

Task<> Exchange::keep_stream_alive() {
  while (phase_ == Phase::events) {
    co_await phase_changed_.wait_until(Clock::now() + kHeartbeat);
    if (phase_ == Phase::events) std::ignore = co_await write_piece(":\n\n");
  }
}

Task<Result<>> Exchange::send_event(std::string_view name, const json::value& data,
                                    std::string_view id) {
  return write_piece(concat(id.empty() ? "" : concat("id: ", id, "\n"), "event: ", name,
                            "\ndata: ", json_text(data), "\n\n"));
}

Task<Result<>> Exchange::send_piece(std::string_view type, std::string_view bytes, bool is_last) {
  if (!is_answered()) add_header("X-Accel-Buffering", "no");
  std::string text = is_answered() ? "" : start_response(200, type, std::nullopt);
  if (!head().is_http_1_1) return write(text.append(bytes));
  if (!bytes.empty()) text += net::format_chunk(bytes);
  if (is_last) text += net::format_chunk("");
  return write(std::move(text));
}

Result<> Exchange::check_upgrade() const {
  if (head().lists("upgrade", "websocket") && head().header("sec-websocket-version") == "13" &&
      !head().header("sec-websocket-key").empty() && reader_.finished() && head().method == "GET") {
    return {};
  }
  return fail(Code::invalid_request, "this route takes only a WebSocket",
              "connect with ws:// or wss://");
}

Task<Result<std::shared_ptr<net::WebSocket>>> Exchange::upgrade() {
  CARREL_CO_CHECK(check_upgrade());
  add_header("Upgrade", "websocket");
  add_header("Connection", "Upgrade");
  add_header("Sec-WebSocket-Accept", net::websocket_accept(head().header("sec-websocket-key")));
  if (head().lists("sec-websocket-protocol", "carrel"))
    add_header("Sec-WebSocket-Protocol", "carrel");
  take_over(101);
  CARREL_CO_CHECK(co_await write(net::format_head(net::status_line(101), headers_)));
  co_return std::make_shared<net::WebSocket>(services().loop, socket_,
                                             net::WebSocket::Side::server);
}

void Exchange::refuse_method(std::string allowed) {
  status_ = 405;
  add_header("Allow", std::move(allowed));
}

void Exchange::take_over(int status) {
  status_ = status;
  phase_ = Phase::answered;
  keep_alive_ = false;
}

void Exchange::interrupt(Error reason) {
  if (interruption_) return;
  interruption_ = std::move(reason);
  keep_alive_ = false;
  cancellation.cancel();
  if (!reader_.finished()) socket_->end_input();
}

Task<> Exchange::finish(Result<> outcome) {
  if (!outcome && cancellation.cancelled() && socket_->peer_has_closed()) {
    outcome = fail(Code::invalid_request,
                   "the client closed its side of the connection, which cancels the request",
                   "keep it open until the response has come");
  }
  const Error error = outcome ? Error() : interruption_.value_or(outcome.error());
  if (phase_ == Phase::unanswered) {
    const int status = status_ != 0 ? status_ : http_status(error.code);
    if (status == 401) add_header("WWW-Authenticate", "Bearer");
    if (status == 503) add_header("Retry-After", "1");
    std::ignore = co_await reply_text(error_json(error) + "\n", kJsonType, status);
  } else if (phase_ == Phase::events) {
    phase_ = Phase::answered;
    phase_changed_.notify();
    const std::string last = outcome ? ""
                                     : concat("event: error\ndata: {\"type\":\"error\",",
                                              error_json(error).substr(1), "\n\n");
    if (!outcome) std::ignore = co_await write_piece(last);
    std::ignore = co_await write_piece("");
    co_await heartbeat_->join();
  } else if (!outcome) {
    // All that is left to show that the response is not whole.
    keep_alive_ = false;
  }
}

}  // namespace carrel::frontends::http
