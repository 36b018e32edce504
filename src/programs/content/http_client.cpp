#include "programs/content/http_client.h"

#include <curl/curl.h>

#include <array>

#include "lib/address/address.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "programs/content/manifest.h"

namespace carrel::content {
namespace {

struct Transfer {
  CURL* handle;
  const HttpRequest& request;
  HttpResponse response{};
  Result<> outcome{};
};

size_t take_body(char* data, size_t /*one*/, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  long status = 0;
  ::curl_easy_getinfo(transfer.handle, CURLINFO_RESPONSE_CODE, &status);
  if (transfer.request.sink && status / 100 == 2) {
    transfer.outcome = transfer.request.sink(status, {data, size});
  } else if (transfer.response.body.append(data, size).size() > kLargestDocument) {
    transfer.outcome = damaged("the registry sent a document of over 8 MiB");
  }
  return transfer.outcome ? size : 0;
}

void configure(CURL* handle, const HttpRequest& request) {
  ::curl_easy_setopt(handle, CURLOPT_URL, request.url.c_str());
  ::curl_easy_setopt(handle, CURLOPT_USERAGENT, concat("carrel/", kVersion).c_str());
  ::curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  ::curl_easy_setopt(handle, CURLOPT_REDIR_PROTOCOLS_STR,
                     request.url.starts_with("https:") ? "https" : "http,https");
  ::curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION,
                     request.form || !request.method.empty() || request.is_direct ? 0L : 1L);
  ::curl_easy_setopt(handle, CURLOPT_MAXREDIRS, 10L);
  ::curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 20L);
  ::curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 64L);
  ::curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, 60L);
  ::curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 256L << 10U);
  if (request.form) ::curl_easy_setopt(handle, CURLOPT_COPYPOSTFIELDS, request.form->c_str());
  if (!request.method.empty()) {
    ::curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request.method.c_str());
    ::curl_easy_setopt(handle, CURLOPT_AWS_SIGV4,
                       concat("aws:amz:", request.aws_region, ":s3").c_str());
    ::curl_easy_setopt(handle, CURLOPT_USERPWD, request.aws_login.c_str());
    ::curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 5L);
    ::curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, 20L);
    // Set for every request, because a slow one may use an earlier one's connection.
    ::curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    ::curl_easy_setopt(handle, CURLOPT_TCP_KEEPIDLE, 10L);
    ::curl_easy_setopt(handle, CURLOPT_TCP_KEEPINTVL, 5L);
  }
  if (request.is_slow) {
    // Keep-alive probes still find a dead connection within a minute.
    ::curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, 0L);
    ::curl_easy_setopt(handle, CURLOPT_TIMEOUT, 30 * 60L);
  }
  if (request.method == "HEAD") ::curl_easy_setopt(handle, CURLOPT_NOBODY, 1L);
  if (request.method == "PUT" || request.method == "POST") {
    ::curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE,
                       static_cast<curl_off_t>(request.body.size()));
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): its size is set above.
    ::curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
  }
  if (request.is_direct || is_loopback_url(request.url))
    ::curl_easy_setopt(handle, CURLOPT_NOPROXY, "*");
  // The curl program reads these two variables, but libcurl does not.
  if (const auto file = environment_variable("SSL_CERT_FILE"))
    ::curl_easy_setopt(handle, CURLOPT_CAINFO, file->c_str());
  if (const auto folder = environment_variable("SSL_CERT_DIR"))
    ::curl_easy_setopt(handle, CURLOPT_CAPATH, folder->c_str());
}

void read_response(CURL* handle, HttpResponse& response) {
  ::curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &response.status);
  response.worth_retrying =
      response.status == 408 || response.status == 429 || response.status >= 500;
  curl_off_t seconds = 0;
  ::curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &seconds);
  response.retry_after_seconds = seconds;
  const char* url = nullptr;
  ::curl_easy_getinfo(handle, CURLINFO_EFFECTIVE_URL, &url);
  if (url != nullptr) response.final_url = url;
  curl_header* header = nullptr;
  if (::curl_easy_header(handle, "ETag", 0, CURLH_HEADER, -1, &header) == CURLHE_OK)
    response.etag = header->value;
  if (::curl_easy_header(handle, "WWW-Authenticate", 0, CURLH_HEADER, -1, &header) == CURLHE_OK) {
    response.challenge = header->value;
  }
}

}  // namespace

HttpClient::HttpClient() : handle_(::curl_easy_init()) {}

HttpClient::~HttpClient() { ::curl_easy_cleanup(handle_); }

Result<HttpResponse> HttpClient::send(const HttpRequest& request) {
  ::curl_easy_reset(handle_);
  configure(handle_, request);
  curl_slist* headers = nullptr;
  const AtExit free_headers([&] { ::curl_slist_free_all(headers); });
  for (const std::string& header : request.headers)
    headers = ::curl_slist_append(headers, header.c_str());
  Transfer transfer{handle_, request};
  std::array<char, CURL_ERROR_SIZE> detail{};
  ::curl_easy_setopt(handle_, CURLOPT_HTTPHEADER, headers);
  ::curl_easy_setopt(handle_, CURLOPT_WRITEFUNCTION, take_body);
  ::curl_easy_setopt(handle_, CURLOPT_WRITEDATA, &transfer);
  ::curl_easy_setopt(handle_, CURLOPT_ERRORBUFFER, detail.data());
  const CURLcode code = ::curl_easy_perform(handle_);
  ::curl_easy_setopt(handle_, CURLOPT_ERRORBUFFER, nullptr);
  CARREL_CHECK(transfer.outcome);
  HttpResponse response = std::move(transfer.response);
  if (code == CURLE_OK) {
    read_response(handle_, response);
    return response;
  }
  response.body = detail[0] != 0 ? detail.data() : ::curl_easy_strerror(code);
  response.speaks_no_tls = code == CURLE_SSL_CONNECT_ERROR;
  response.worth_retrying = code != CURLE_PEER_FAILED_VERIFICATION &&
                            code != CURLE_SSL_CACERT_BADFILE &&
                            code != CURLE_UNSUPPORTED_PROTOCOL &&
                            code != CURLE_TOO_MANY_REDIRECTS && code != CURLE_URL_MALFORMAT;
  return response;
}

std::string HttpClient::escape(std::string_view text) const {
  char* escaped = ::curl_easy_escape(handle_, std::string(text).c_str(), 0);
  const AtExit free_it([escaped] { ::curl_free(escaped); });
  return escaped != nullptr ? escaped : "";
}

bool is_loopback_url(const std::string& url) {
  const auto parsed = parse_server_url(url);
  return parsed && is_loopback(parsed->host);
}

}  // namespace carrel::content
