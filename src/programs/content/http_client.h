#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "protocol/content_calls.h"

namespace carrel::archives {

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;
  // Makes it a POST.
  std::optional<std::string> form;
  // Gets the body of a successful response, with its status. Without this, the body is returned.
  std::function<Result<>(long status, std::string_view bytes)> sink;
  // These are for S3, and follow no redirect. The login is "KEY_ID:SECRET".
  std::string method;
  std::string_view body;
  std::string aws_region;
  std::string aws_login;
};

struct HttpResponse {
  // Zero if there was no whole response. Then `body` says why.
  long status = 0;
  std::string body;
  bool worth_retrying = false;
  // The server answered a TLS greeting with something else.
  bool speaks_no_tls = false;
  std::string final_url;
  std::string challenge;
  std::string etag;
  int64_t retry_after_seconds = 0;
};

// libcurl, which keeps connections between requests, honours the proxy variables, and does not take
// an Authorization header along a redirect to another host.
class HttpClient {
 public:
  HttpClient();
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  // Fails only as the sink does, or on a body that is too large to return.
  Result<HttpResponse> send(const HttpRequest& request);
  std::string escape(std::string_view text) const;

 private:
  void* handle_;
};

bool is_loopback_url(const std::string& url);

}  // namespace carrel::archives
