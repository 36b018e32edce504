#include "frontends/http/response_writer.h"

#include "lib/base/text.h"

namespace carrel::frontends::http {
namespace {

// Proxies cut a stream that has been silent for a minute or so.
constexpr auto kHeartbeat = std::chrono::seconds(15);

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
    case Code::unapplied_changes:
    case Code::build_failed:
    case Code::setup_failed:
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

std::string ResponseWriter::start_response(int status, std::string_view type,
                                           std::optional<uint64_t> size) {
  status_ = status;
  phase_ = Phase::answered;
  // What is left of a body must not be read as the next request.
  keep_alive_ = keep_alive_ && head().keep_alive && head().is_http_1_1 && request_.has_read_body();
  if (!type.empty()) add_header("Content-Type", std::string(type));
  if (size && status != 204) add_header("Content-Length", concat(*size));
  if (!size && head().is_http_1_1) add_header("Transfer-Encoding", "chunked");
  if (!keep_alive_) add_header("Connection", "close");
  if (std::ranges::count(headers_, "Cache-Control", &net::Headers::value_type::first) == 0)
    add_header("Cache-Control", "no-store");
  add_header("X-Content-Type-Options", "nosniff");
  return net::format_head(net::status_line(status), headers_);
}

bool ResponseWriter::start_relayed(int status, bool may_go_on) {
  status_ = status;
  phase_ = Phase::answered;
  keep_alive_ = keep_alive_ && may_go_on && head().keep_alive && head().is_http_1_1 &&
                request_.has_read_body();
  return keep_alive_;
}

Task<Result<>> ResponseWriter::write(std::string bytes) {
  const Mutex::Lock lock = co_await writing_.lock();
  const bool written = co_await socket_->write(bytes);
  if (written) co_return Result<>();
  keep_alive_ = false;
  on_gone_.cancel();
  co_return client_gone();
}

Task<Result<>> ResponseWriter::write_piece(const std::string& bytes) {
  return write(head().is_http_1_1 ? net::format_chunk(bytes) : bytes);
}

Task<Result<>> ResponseWriter::reply(const json::value& value, int status) {
  return reply_text(json_text(value) + "\n", kJsonType, status);
}

Task<Result<>> ResponseWriter::reply_text(std::string text, std::string_view type, int status) {
  const std::string start = start_response(status, type, text.size());
  return write(head().method == "HEAD" ? start : start + text);
}

Task<Result<>> ResponseWriter::reply_from(net::Socket* source, uint64_t size) {
  CARREL_CO_CHECK(co_await write(start_response(200, kBytesType, size)));
  if (head().method == "HEAD") co_return Result<>();
  const uint64_t passed = co_await source->pass_to(socket_.get(), size);
  if (passed < size) co_return fail(Code::io_error, "the file was cut short");
  co_return Result<>();
}

Task<Result<>> ResponseWriter::begin_events() {
  add_header("X-Accel-Buffering", "no");
  const std::string start = start_response(200, kEventsType, std::nullopt);
  phase_ = Phase::events;
  heartbeat_.emplace(loop_, keep_stream_alive());
  return write(start);
}

Task<> ResponseWriter::keep_stream_alive() {
  while (phase_ == Phase::events) {
    co_await phase_changed_.wait_until(Clock::now() + kHeartbeat);
    if (phase_ == Phase::events) std::ignore = co_await write_piece(":\n\n");
  }
}

Task<Result<>> ResponseWriter::send_event(std::string_view name, const json::value& data,
                                          std::string_view id) {
  return write_piece(concat(id.empty() ? "" : concat("id: ", id, "\n"), "event: ", name,
                            "\ndata: ", json_text(data), "\n\n"));
}

Task<Result<>> ResponseWriter::send_piece(std::string_view type, std::string_view bytes,
                                          bool is_last) {
  if (!is_answered()) add_header("X-Accel-Buffering", "no");
  std::string text = is_answered() ? "" : start_response(200, type, std::nullopt);
  if (!head().is_http_1_1) return write(text.append(bytes));
  if (!bytes.empty()) text += net::format_chunk(bytes);
  if (is_last) text += net::format_chunk("");
  return write(std::move(text));
}

Result<> ResponseWriter::check_upgrade() const {
  if (head().lists("upgrade", "websocket") && head().header("sec-websocket-version") == "13" &&
      !head().header("sec-websocket-key").empty() && request_.has_read_body() &&
      head().method == "GET") {
    return {};
  }
  return fail(Code::invalid_request, "this route takes only a WebSocket",
              "connect with ws:// or wss://");
}

Task<Result<std::shared_ptr<net::WebSocket>>> ResponseWriter::upgrade() {
  CARREL_CO_CHECK(check_upgrade());
  add_header("Upgrade", "websocket");
  add_header("Connection", "Upgrade");
  add_header("Sec-WebSocket-Accept", net::websocket_accept(head().header("sec-websocket-key")));
  if (head().lists("sec-websocket-protocol", "carrel"))
    add_header("Sec-WebSocket-Protocol", "carrel");
  take_over(101);
  CARREL_CO_CHECK(co_await write(net::format_head(net::status_line(101), headers_)));
  co_return std::make_shared<net::WebSocket>(loop_, socket_, net::WebSocket::Side::server);
}

void ResponseWriter::refuse_method(std::string allowed) {
  status_ = 405;
  add_header("Allow", std::move(allowed));
}

void ResponseWriter::take_over(int status) {
  status_ = status;
  phase_ = Phase::answered;
  keep_alive_ = false;
}

Task<> ResponseWriter::finish(Result<> outcome) {
  const Error error = outcome ? Error() : outcome.error();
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
    // Closing the connection is the only remaining way to show that the response is incomplete.
    keep_alive_ = false;
  }
}

}  // namespace carrel::frontends::http
