#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "protocol/content_calls.h"

namespace carrel::content {

// A request for HttpClient. It is a GET unless `form` or `method` is set.
struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;
  // If set, the request is a POST with this form as its body.
  std::optional<std::string> form;
  // If set, receives the status and each piece of the body of a 2xx response. Otherwise the body is
  // returned in HttpResponse::body.
  std::function<Result<>(long status, std::string_view bytes)> sink;
  // These four are for S3. With a `method`, the request is signed and follows no redirect.
  // `aws_login` is "KEY_ID:SECRET".
  std::string method;
  std::string_view body;
  std::string aws_region;
  std::string aws_login;
  // The server may work for minutes, and send next to nothing meanwhile.
  bool is_slow = false;
  // Use no proxy and follow no redirect.
  bool is_direct = false;
};

// The outcome of a request, including a failure of the network.
struct HttpResponse {
  // Zero if no complete response arrived. Then `body` says why.
  long status = 0;
  std::string body;
  bool worth_retrying = false;
  // The TLS handshake failed, as it does when the server speaks plain HTTP.
  bool speaks_no_tls = false;
  std::string final_url;
  std::string challenge;
  std::string etag;
  int64_t retry_after_seconds = 0;
};

// A blocking HTTP client on libcurl. It keeps connections between requests, honours the proxy
// variables, and drops the Authorization header on a redirect to another host.
class HttpClient {
 public:
  HttpClient();
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  // Fails only if the sink fails or the body is too large to return. A network error is a response
  // with status zero.
  Result<HttpResponse> send(const HttpRequest& request);
  std::string escape(std::string_view text) const;

 private:
  void* handle_;
};

bool is_loopback_url(const std::string& url);

// The part of a URL before its path.
inline std::string origin_of(const std::string& url) {
  return url.substr(0, url.find('/', url.find("://") + 3));
}

}  // namespace carrel::content
