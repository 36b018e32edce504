#pragma once

#include <string>
#include "backends/remote/cloud/vendor.h"
#include "lib/json/json.h"

namespace carrel::remote {

// Requests to a vendor's HTTP API, with a bounded number of retries.
class VendorApi {
 public:
  struct Answer {
    json::value body;
    net::Head head;

    const json::object* object() const { return body.if_object(); }
  };

  enum class Repeat : uint8_t { safely, only_if_refused };

  VendorApi(Loop& loop, Web& web, std::string base, net::Headers credentials)
      : loop_(&loop), web_(&web), base_(std::move(base)), credentials_(std::move(credentials)) {}

  // Any status but 2xx is an error. That is io_error if the request may have taken effect, and
  // not_found only if the service itself said so. A null body is not sent.
  Task<Result<Answer>> ask(std::string method, std::string path, json::value body,
                           Cancellation* cancellation, Repeat repeat = Repeat::safely) const;
  // For a response that is read as it comes, and for an upgrade. It is tried once.
  Task<Result<std::shared_ptr<WebResponse>>> open(WebRequest request,
                                                  Cancellation* cancellation) const;

  Loop& loop() const { return *loop_; }
  // Another part of the same service. It is refused if it would have a key go without TLS.
  Result<VendorApi> at(std::string base, net::Headers credentials) const;

 private:
  Task<Result<std::shared_ptr<WebResponse>>> send(WebRequest request,
                                                  Cancellation* cancellation) const;

  Loop* loop_;
  Web* web_;
  std::string base_;
  net::Headers credentials_;
};

// False if it was cancelled.
Task<bool> rest(Loop* loop, Clock::duration time, Cancellation* cancellation);

// It goes into URLs and headers.
Result<std::string> checked_id(std::string id);
Result<> unless_gone(const Result<VendorApi::Answer>& answer);
std::unexpected<Error> network_left_open();

json::object labels_of(const db::CloudMachineRow& cloud_machine);
// A service that ignored a filter must not have us delete what is someone else's.
bool is_labelled_as(const json::object* labels, const db::CloudMachineRow& cloud_machine);
// For a listing, which no machine of ours can make longer.
inline constexpr int kMostPages = 1000;

}  // namespace carrel::remote
