#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>
#include "frontends/e2b/activity.h"
#include "frontends/http/route.h"
#include "services/bookings/sandboxes.h"

namespace carrel::frontends::e2b {

using bookings::Sandboxes;
using http::Handled;

// Decides how a route authenticates its caller, reads its body and formats its errors.
enum class Style : uint8_t {
  // Needs an API key.
  control,
  // Needs no credentials.
  open,
  // The others need a sandbox's access token.
  plain,
  // The Connect protocol: a message each way, a stream of them out, or a stream of them in.
  unary,
  stream_out,
  stream_in,
};

struct Request {
  Request(http::Exchange& served, Sandboxes& all, std::set<std::string>& under_way)
      : exchange(served), sandboxes(all), creating(under_way) {}
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request();

  const Authority* who() const { return exchange.who(); }
  const Services& services() const { return exchange.services(); }
  NoticeInbox inbox() const { return {&services().notices, who(), id}; }

  // Sets `sandbox` and `activity`. Fails if the sandbox is paused or gone, and also once for each
  // loss that the caller has not been told of.
  Task<Result<>> enter();
  // Fails if the caller has not been told of a loss. The loss counts as told once this error has
  // been written.
  Result<> check_no_loss(const Booking& booking);
  // Returns an absolute path. A path that is relative, or starts with ~, is resolved against the
  // user's home.
  Result<std::string> path_of(std::string_view given) const;
  // Starts a call in `sandbox`. The call is closed if the request is cancelled.
  std::shared_ptr<Channel> call(const wire::GuestCall& request) {
    return exchange.cancellation.track(sandbox->call(request));
  }
  wire::Actor actor() const {
    return user == User::root ? wire::Actor::root : wire::Actor::unhindered_user;
  }

  http::Exchange& exchange;
  Sandboxes& sandboxes;
  std::set<std::string>& creating;
  // The sandbox's id.
  std::string id;
  Arguments query;
  Arguments body;
  User user = User::user;
  // The caller has no access token of its own, only a URL that was signed with one or a public
  // port's address.
  bool is_third_party = false;
  std::shared_ptr<SandboxHandle> sandbox;
  std::shared_ptr<Activity> activity;
  std::string loss_being_told;
};

struct Route {
  std::string_view method;
  std::string_view path;
  std::string_view operation;
  Style style = Style::control;
  Parameters query;
  Parameters fields;
  Handled (*handle)(Request*) = nullptr;
};

// A method of the Connect protocol, which is always a POST without a query.
inline Route connect_route(std::string_view path, std::string_view operation, Style style,
                           Parameters fields, Handled (*handle)(Request*)) {
  return {"POST", path, operation, style, {}, fields, handle};
}

// Each group of routes is defined in the file of the same name.
std::vector<Route> lifetime_routes();
std::vector<Route> listing_routes();
std::vector<Route> snapshot_routes();
std::vector<Route> template_routes();
std::vector<Route> process_routes();
std::vector<Route> transfer_routes();
std::vector<Route> filesystem_routes();
// These are served at the code interpreter's port.
std::vector<Route> code_routes();
// The directory and the variables that the SDKs' commands and kernels start with.
Result<Command> sandbox_command(const Request& r, std::string_view directory);
Handled serve_port(Request* r, uint16_t port);

// Answers a unary Connect call with the empty message.
Handled reply_with_nothing(Request* r);

// The error for a sandbox that is not running. In the response, `why` follows the fixed words by
// which the SDKs recognise this error.
std::unexpected<Error> not_running(std::string why, std::string hint = {});
// The error for a feature of E2B that Carrel lacks.
std::unexpected<Error> not_offered(std::string_view what, std::string instead);

// Turns not_found into invalid_request. A call that creates its path gets not_found only when a
// file is where a folder should be.
Result<> never_missing(Result<> outcome);

}  // namespace carrel::frontends::e2b
