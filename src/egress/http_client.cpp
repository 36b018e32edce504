#include "egress/http_client.h"

#include <cstring>
#include "lib/async/own_thread.h"
#include "lib/async/promise.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "lib/net/tcp.h"

namespace carrel {

namespace {

constexpr int kMostRedirects = 5;
constexpr size_t kMostHosts = 256;

using Addresses = Result<std::vector<IpAddress>>;

Task<> find_addresses(std::shared_ptr<Lookups> lookups, std::string host,
                      std::shared_ptr<Promise<Addresses>> found) {
  found->give(co_await lookups->addresses_of(std::move(host)));
}

std::string host_header(const WebUrl& url) {
  const std::string place = url.text();
  return url.port == usual_port(url.tls) ? place.substr(0, place.rfind(':')) : place;
}

std::unexpected<Error> broken_response(std::string_view what) {
  return fail(Code::io_error, concat("the connection ended ", what));
}

}  // namespace

std::string origin_of(const WebUrl& url) {
  return concat(url.tls ? "https://" : "http://", host_header(url));
}

void address_to(const WebUrl& url, net::Head& request) {
  request.target = url.target;
  request.keep_alive = true;
  request.set("host", host_header(url));
  if (request.header("user-agent").empty()) request.set("user-agent", concat("carrel/", kVersion));
}

WebResponse::WebResponse(HttpClient& http_client, std::string origin,
                         std::shared_ptr<net::Socket> socket)
    : http_client_(http_client), origin_(std::move(origin)), socket_(std::move(socket)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
WebResponse::~WebResponse() {
  if (!cut_ && stream_ && stream_->is_reusable() && socket_->unread().empty())
    http_client_.idle_.keep(origin_, socket_);
}

Task<Result<std::string_view>> WebResponse::read() {
  const Result<std::string_view> piece = co_await stream_->read_body();
  co_return piece ? piece : broken_response("in the middle of the response");
}

Task<Result<std::string>> WebResponse::read_all(size_t limit) {
  for (std::string body;;) {
    CARREL_CO_TRY(const std::string_view piece, co_await read());
    if (piece.empty()) co_return body;
    if (body.append(piece).size() > limit)
      co_return fail(Code::too_large,
                     concat("the response is over the limit of ", format_size(limit)));
  }
}

// The look-up runs in a separate task, because nothing can interrupt the system's resolver and the
// caller must be able to cancel.
Task<Addresses> HttpClient::look_up(std::string host, Cancellation* cancellation) {
  if (lookups_.size() >= kMostHosts) lookups_.clear();
  std::shared_ptr<Lookups>& lookups = lookups_[host];
  if (!lookups) lookups = std::make_shared<Lookups>(egress_context_.loop());
  const auto found = std::make_shared<Promise<Addresses>>(egress_context_.loop());
  egress_context_.loop().spawn(find_addresses(lookups, host, found));
  co_await found->wait(cancellation);
  CARREL_CO_CHECK(cancellation->check());
  co_return *found->value();
}

Task<Result<>> HttpClient::connect(WebUrl url, bool is_untrusted,
                                   std::shared_ptr<WebResponse> response,
                                   Cancellation* cancellation) {
  Addresses addresses = co_await look_up(url.host, cancellation);
  if (is_untrusted && addresses && url.host != "localhost" && !IpAddress::parse(url.host) &&
      !std::ranges::all_of(*addresses, &IpAddress::is_public))
    co_return fail(Code::forbidden,
                   concat(quote(url.host),
                          " leads to a private address; declare the server under [tools.mcp]"));
  std::optional<UpstreamProxy> proxy;
  if (!is_loopback(url.host) &&
      (!addresses || std::ranges::all_of(*addresses, &IpAddress::is_public))) {
    CARREL_CO_TRY(proxy, egress_context_.proxy_for(url));
  }
  if (proxy) addresses = co_await look_up(proxy->address.host, cancellation);
  CARREL_CO_CHECK(addresses);
  const Address place = proxy ? proxy->address : static_cast<const Address&>(url);
  int error = 0;
  for (const IpAddress& address : *addresses) {
    CARREL_CO_CHECK(cancellation->check());
    Fd started = net::start_connecting(address, place.port, &address == &addresses->back() ? 4 : 1);
    error = errno;
    if (!started) continue;
    response->socket_ = std::make_shared<net::Socket>(egress_context_.loop(), std::move(started));
    error = co_await response->socket_->connected();
    if (error == 0) break;
  }
  if (error != 0)
    co_return fail(Code::io_error,
                   concat("cannot connect to ", place.text(), ": ", ::strerrordesc_np(error)));
  if (proxy) CARREL_CO_CHECK(co_await open_tunnel(response->socket_.get(), url, *proxy));
  if (!url.tls) co_return Result<>();
  if (const Mutex::Lock lock = co_await preparing_.lock(); !tls_) {
    CARREL_CO_TRY(tls_, co_await on_own_thread(&egress_context_.loop(), net::Tls::for_client));
  }
  co_return co_await response->socket_->connect_tls(&*tls_, url.host);
}

Task<Result<std::shared_ptr<WebResponse>>> HttpClient::open(WebUrl url, bool is_untrusted,
                                                            Cancellation* cancellation) {
  // An untrusted request must not take over a connection that was made without its checks.
  const std::string origin = concat(origin_of(url), is_untrusted ? " untrusted" : "");
  const auto response = std::make_shared<WebResponse>(*this, origin, idle_.take(origin));
  cancellation->when_cancelled([weak = std::weak_ptr(response)] {
    const auto open = weak.lock();
    if (open) open->cut_ = true;
    if (open && open->socket_) open->socket_->close();
  });
  Result<> connected;
  if (!response->socket_) connected = co_await connect(url, is_untrusted, response, cancellation);
  if (connected) connected = cancellation->check();
  if (!connected) co_return fail(Code::tool_unavailable, connected.error().message);
  response->stream_.emplace(*response->socket_, net::Peer::server);
  co_return response;
}

Task<Result<std::shared_ptr<WebResponse>>> HttpClient::send_once(const WebRequest* request,
                                                                 Cancellation* cancellation) {
  CARREL_CO_TRY(const WebUrl url, parse_web_url(request->url));
  CARREL_CO_TRY(const auto response, co_await open(url, request->is_untrusted, cancellation));
  net::Head head{.method = request->method, .headers = request->headers};
  address_to(url, head);
  if (request->method == "POST" || !request->body.empty())
    head.content_length = request->body.size();
  net::HttpStream& stream = response->stream();
  stream.start(head, !request->body.empty());
  // A failed write is ignored: a server may refuse before it has read everything, and its response
  // says more than the write error.
  const net::Headers no_trailers;
  co_await stream.finish(request->body, no_trailers);
  while (response->status() < 200 && response->status() != 101) {
    Result<net::Head> read = co_await stream.read_head();
    if (!read) co_return broken_response("without an HTTP response");
    response->head_ = std::move(*read);
  }
  co_return response;
}

Task<Result<std::shared_ptr<WebResponse>>> HttpClient::send(WebRequest request,
                                                            Cancellation* cancellation) {
  for (int hops = 0;; ++hops) {
    CARREL_CO_TRY(auto response, co_await send_once(&request, cancellation));
    const std::string_view location = response->head().header("location");
    if (request.method != "GET" || request.is_untrusted || response->status() / 100 != 3 ||
        location.empty() || hops == kMostRedirects)
      co_return response;
    const std::string& origin = response->origin_;
    request.url = concat(location.starts_with('/') ? origin : "", location);
    const auto next = parse_web_url(request.url);
    if (!next || (origin.starts_with("https:") && !next->tls)) co_return response;
    if (origin_of(*next) != origin) request.headers.clear();
  }
}

}  // namespace carrel
