#pragma once

#include "egress/egress_context.h"
#include "ipc/link.h"
#include "lib/net/http_stream.h"
#include "lib/net/idle_pool.h"

namespace carrel {

// An HTTP request for HttpClient::send().
struct WebRequest {
  std::string method = "GET";
  std::string url;
  net::Headers headers;
  std::string body;
  // No operator has named the URL, so it is not redirected, and its name must lead to a public
  // address.
  bool is_untrusted = false;
};

// The scheme, host and port, which say whose credentials go with a request.
std::string origin_of(const WebUrl& url);

class HttpClient;

// Sets the target and the headers that a request for `url` needs.
void address_to(const WebUrl& url, net::Head& request);

// A response whose head has arrived. Destroying it before its end closes the connection.
class WebResponse {
 public:
  WebResponse(HttpClient& http_client, std::string origin, std::shared_ptr<net::Socket> socket);
  WebResponse(const WebResponse&) = delete;
  WebResponse& operator=(const WebResponse&) = delete;
  ~WebResponse();

  const net::Head& head() const { return head_; }
  int status() const { return head().status; }
  // Returns the next part of the body, which is valid until the next call. Empty at the end.
  Task<Result<std::string_view>> read();
  Task<Result<std::string>> read_all(size_t limit);
  // For a caller of HttpClient::open(), which sends the request and reads the response itself.
  net::HttpStream& stream() { return *stream_; }
  // Hands the connection to the caller, after an upgrade.
  std::shared_ptr<net::Socket> take_socket() {
    cut_ = true;
    return std::exchange(socket_, nullptr);
  }

 private:
  friend class HttpClient;

  HttpClient& http_client_;
  std::string origin_;
  std::shared_ptr<net::Socket> socket_;
  std::optional<net::Http1Stream> stream_;
  net::Head head_;
  bool cut_ = false;
};

// The HTTP client for the daemon's own requests, to places that an operator has named. No request
// is ever sent twice. That rules out libcurl, which repeats a request when a kept connection turns
// out to be dead.
class HttpClient {
 public:
  explicit HttpClient(EgressContext& egress_context)
      : egress_context_(egress_context), preparing_(egress_context.loop()) {}

  // An error is retryable if nothing was sent. `cancellation` also ends the reading of the body.
  // Only a GET follows redirects, and its headers are not sent to another origin.
  Task<Result<std::shared_ptr<WebResponse>>> send(WebRequest request, Cancellation* cancellation);

  // Connects, or takes a kept connection, and sends nothing.
  Task<Result<std::shared_ptr<WebResponse>>> open(WebUrl url, bool is_untrusted,
                                                  Cancellation* cancellation);

  // Call this at a steady interval.
  void drop_idle() { idle_.drop_expired(); }

 private:
  friend class WebResponse;
  // Servers close an idle connection after a few seconds. A request sent at that moment would be
  // lost, with no way to tell whether it ran.
  static constexpr auto kLongestIdle = std::chrono::seconds(1);

  Task<Result<std::shared_ptr<WebResponse>>> send_once(const WebRequest* request,
                                                       Cancellation* cancellation);
  Task<Result<std::vector<IpAddress>>> look_up(std::string host, Cancellation* cancellation);
  Task<Result<>> connect(WebUrl url, bool is_untrusted, std::shared_ptr<WebResponse> response,
                         Cancellation* cancellation);

  EgressContext& egress_context_;
  Mutex preparing_;
  std::optional<net::Tls> tls_;
  std::map<std::string, std::shared_ptr<Lookups>> lookups_;
  net::IdlePool idle_{kLongestIdle};
};

}  // namespace carrel
