#pragma once

#include <string>
#include "backends/remote/cloud/vendor.h"
#include "lib/json/json.h"

namespace carrel::remote {

// Sends requests to a vendor's HTTP API, with a bounded number of retries.
class VendorApi {
 public:
  struct Answer {
    json::value body;
    net::Head head;

    const json::object* object() const { return body.if_object(); }
  };

  enum class Repeat : uint8_t { safely, only_if_refused };

  VendorApi(Loop& loop, HttpClient& http_client, std::string base, net::Headers credentials)
      : loop_(&loop),
        http_client_(&http_client),
        base_(std::move(base)),
        credentials_(std::move(credentials)) {}

  // Any status but 2xx is an error. The code is io_error if the request may have taken effect, and
  // not_found only if the service itself said so. A null body is not sent.
  Task<Result<Answer>> ask(std::string method, std::string path, json::value body,
                           Cancellation* cancellation, Repeat repeat = Repeat::safely) const;
  // Sends a request whose response is streamed or is an upgrade. The request is not retried.
  Task<Result<std::shared_ptr<WebResponse>>> open(WebRequest request,
                                                  Cancellation* cancellation) const;

  Loop& loop() const { return *loop_; }
  // Returns a client for another URL of the same service. If this client uses TLS, a URL without
  // TLS is refused, so that no key is sent in the clear.
  Result<VendorApi> at(std::string base, net::Headers credentials) const;

 private:
  Task<Result<std::shared_ptr<WebResponse>>> send(WebRequest request,
                                                  Cancellation* cancellation) const;

  Loop* loop_;
  HttpClient* http_client_;
  std::string base_;
  net::Headers credentials_;
};

// Refuses an id that is not a plain name, because ids go into URLs and headers.
Result<std::string> checked_id(std::string id);
Result<> unless_gone(const Result<VendorApi::Answer>& answer);
std::unexpected<Error> network_left_open();

json::object labels_of(const db::CloudMachineRow& row);
// Listings are checked with this function, so that a service that ignored the filter cannot make
// Carrel delete someone else's machine.
bool is_labelled_as(const json::object* labels, const db::CloudMachineRow& row);
// The most pages of a listing that are read. Carrel's own machines cannot fill that many.
inline constexpr int kMostPages = 1000;

}  // namespace carrel::remote
