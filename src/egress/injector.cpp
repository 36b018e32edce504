#include "egress/injector.h"

#include <sys/epoll.h>

#include <algorithm>

#include "lib/base/masking.h"
#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr char kTlsHandshake = 0x16;

bool starts_like_http(std::string_view bytes) {
  const size_t end = bytes.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  return end == std::string_view::npos || (end >= 3 && bytes[end] == ' ');
}

Task<> fill_and_tell(net::Socket* socket, std::optional<bool>* open, Event* changed) {
  *open = co_await socket->fill_to(1);
  changed->notify();
}

}  // namespace

Task<bool> Injector::inside_speaks_first() {
  // The host's first bytes may have been read together with the proxy's answer to CONNECT.
  if (!ends_.outside->unread().empty()) co_return false;
  Fd set(::epoll_create1(EPOLL_CLOEXEC));
  if (!set) co_return true;
  WatchedFd either(egress_context_.loop(), std::move(set));
  for (const auto& end : {ends_.inside, ends_.outside}) {
    epoll_event wanted{.events = EPOLLIN, .data = {.ptr = end.get()}};
    if (::epoll_ctl(either.get(), EPOLL_CTL_ADD, end->get(), &wanted) != 0) co_return true;
  }
  // epoll silently drops a socket that is closed, so closing the inside socket must end the wait
  // explicitly.
  ends_.inside->when_closed([&either] { either.close(); });
  epoll_event ready{};
  while (::epoll_wait(either.get(), &ready, 1, 0) == 0) co_await either.readable();
  ends_.inside->when_closed(nullptr);
  co_return ready.data.ptr == ends_.inside.get();
}

Task<Result<>> Injector::start_tls() {
  CARREL_CO_TRY(const net::Tls stand_in, egress_context_.certificates().server_for(place_.host));
  if (Result<> accepted = co_await ends_.inside->accept_tls(&stand_in); !accepted) {
    ends_.inside->close();
    co_return fail(Code::io_error,
                   "the program's TLS handshake failed: " + accepted.error().message,
                   "it must trust the certificate in /run/carrel/ca.pem");
  }
  const Result<> connected =
      co_await ends_.outside->connect_tls(&egress_context_.certificates().client(), place_.host);
  if (connected) co_return connected;
  const Error error{Code::io_error,
                    concat("TLS with ", place_.text(),
                           " failed, so nothing was sent: ", connected.error().message),
                    "for a private authority, start the daemon with SSL_CERT_FILE"};
  co_await refuse(502, error);
  co_return std::unexpected(error);
}

Task<> Injector::refuse(int status, Error error) {
  ends_.outside->abort();
  const std::string body = masked(error_lines(error));
  const net::Headers headers{{"content-type", "text/plain"},
                             {"content-length", concat(body.size())},
                             {"connection", "close"}};
  const std::string response = net::format_head(net::status_line(status), headers) + body;
  co_await ends_.inside->write(response);
  ends_.inside->limit_waits(std::nullopt, Clock::now() + std::chrono::seconds(5));
  co_await ends_.inside->linger();
}

Task<Result<>> Injector::run() {
  std::string first;
  const bool inside_first = co_await inside_speaks_first();
  if (inside_first) first = ends_.inside->peek(16);
  if (!first.empty() && first[0] == kTlsHandshake) {
    CARREL_CO_CHECK(co_await start_tls());
    has_tls_ = true;
    const bool spoke = co_await ends_.inside->fill_to(1);
    first = spoke ? ends_.inside->unread().substr(0, 16) : "";
  }
  if (first.empty() || !starts_like_http(first)) {
    co_await relay_both_ways(&egress_context_.loop(), &ends_);
    co_return Result<>();
  }
  const SideTask responses(egress_context_.loop(), pass_responses());
  const Result<> passed = co_await pass_requests();
  if (passed) {
    ends_.outside->end_output();
  } else if (forwarded_) {
    // A request has been forwarded, so an error response from here could land in the middle of the
    // host's response.
    ends_.cut();
  } else {
    co_await refuse(passed.error().code == Code::forbidden             ? 421
                    : passed.error().code == Code::invalid_environment ? 502
                                                                       : 400,
                    passed.error());
  }
  co_await responses.join();
  co_return passed;
}

// Waits for more bytes from the host. The filter's held bytes are released after a second, because
// they may be the end of a response that the program is waiting for.
Task<bool> Injector::await_more(EchoFilter* filter) {
  if (!filter->holds_back()) co_return co_await ends_.outside->fill_to(1);
  std::optional<bool> open;
  Event changed(egress_context_.loop());
  const SideTask filling(egress_context_.loop(),
                         fill_and_tell(ends_.outside.get(), &open, &changed));
  if (!open) co_await changed.wait_until(Clock::now() + std::chrono::seconds(1));
  const std::string held = open.value_or(false) ? "" : filter->release();
  co_await ends_.inside->write(held);
  co_await filling.join();
  co_return open.value_or(false);
}

Task<> Injector::pass_responses() {
  EchoFilter filter;
  for (bool open = true; open;) {
    open = co_await await_more(&filter);
    const std::string bytes = filter.pass(secrets_, ends_.outside->unread());
    ends_.outside->consume(ends_.outside->unread().size());
    const bool written = co_await ends_.inside->write(bytes);
    if (!written) ends_.cut();
  }
  // The injector closed the host's socket itself, and refuse() may still be telling the program
  // why.
  if (ends_.outside->get() < 0) co_return;
  if (!ends_.outside->broken()) co_return ends_.inside->end_output_like(*ends_.outside);
  co_await ends_.inside->delivered();
  ends_.cut();
}

Result<> Injector::check_request(const net::Head& head) const {
  if (!has_tls_ && !allows_plain_text_)
    return fail(
        Code::forbidden,
        concat("the credential for ", place_.text(), " would cross the network unencrypted"),
        "use https");
  const auto named = parse_host_rule(head.header("host"));
  const bool is_ours =
      named && named->host == place_.host && (named->port == 0 || named->port == place_.port);
  if (!is_ours || std::ranges::count(head.headers, "host", &net::Headers::value_type::first) != 1 ||
      (!head.target.starts_with('/') && head.target != "*")) {
    return fail(Code::forbidden,
                concat("the request is for another host than ", place_.text(),
                       ", whose credential it would carry"),
                "connect to the host that the request names");
  }
  if (lower_case(head.method) == "trace" || lower_case(head.method) == "track")
    return fail(Code::forbidden, "TRACE would send the credential back", "use another method");
  return {};
}

Result<std::string> Injector::rewritten(const net::Head& head, bool is_last) {
  net::Headers headers = head.headers;
  const auto set = [&headers](const std::string& name, std::string value) {
    std::erase_if(headers,
                  [&](const auto& header) { return lower_case(header.first) == lower_case(name); });
    headers.emplace_back(name, std::move(value));
  };
  for (const Injection& injection : injections_()) {
    CARREL_TRY(std::string value, egress_context_.secrets().expand(injection, &secrets_));
    set(injection.header, std::move(value));
  }
  std::ranges::sort(secrets_);
  secrets_.erase(std::ranges::unique(secrets_).begin(), secrets_.end());
  if (head.content_length) set("content-length", concat(*head.content_length));
  if (head.chunked) set("transfer-encoding", "chunked");
  if (is_last) set("connection", "close");
  return net::format_head(
      concat(head.method, " ", head.target, head.is_http_1_1 ? " HTTP/1.1" : " HTTP/1.0"), headers);
}

Task<Result<>> Injector::pass_request_body(net::HttpReader* reader) {
  if (!reader->head().chunked) co_return co_await reader->pass_body_to(ends_.outside.get());
  for (bool more = true; more;) {
    CARREL_CO_TRY(const std::string_view piece, co_await reader->read_body());
    more = !piece.empty();
    const std::string chunk = net::format_chunk(piece);
    const bool written = co_await ends_.outside->write(chunk);
    if (!written) co_return fail(Code::io_error, "the host closed the connection");
  }
  co_return Result<>();
}

Task<Result<>> Injector::pass_requests() {
  for (;;) {
    const bool more = co_await ends_.inside->fill_to(1);
    if (!more) co_return Result<>();
    net::HttpReader reader(*ends_.inside, net::HttpReader::Kind::request);
    CARREL_CO_CHECK(co_await reader.read_head());
    const net::Head& head = reader.head();
    CARREL_CO_CHECK(check_request(head));
    // A request with a body that its method does not usually have is the last to get headers. A
    // server that ignores such a body would read it as a request, which could take the next
    // request, with its credential, as its own body.
    const bool is_last = !reader.finished() && head.method != "POST" && head.method != "PUT" &&
                         head.method != "PATCH";
    CARREL_CO_TRY(const std::string text, rewritten(head, is_last));
    forwarded_ = true;
    bool open = co_await ends_.outside->write(text);
    if (open) {
      const Result<> passed = co_await pass_request_body(&reader);
      if (!passed && !ends_.outside->peer_has_closed()) co_return passed;
      open = passed.has_value();
    }
    if (open && !is_last && head.header("upgrade") != "websocket" &&
        head.header("upgrade") != "WebSocket")
      continue;
    // The rest of the stream is relayed unchanged, with no injected headers.
    if (open) co_await ends_.inside->stream_to(ends_.outside.get());
    co_return Result<>();
  }
}

}  // namespace carrel
