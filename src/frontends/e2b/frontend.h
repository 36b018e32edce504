#pragma once

#include <set>
#include <string>
#include "frontends/http/exchange.h"

namespace carrel::frontends::e2b {

// The E2B API: its control plane, the routes of the daemon that it has in each sandbox, and the
// sandboxes' ports. carreld answers for E2B's in-sandbox daemon with ordinary guest calls, so an
// image needs nothing added.
class Frontend {
 public:
  static bool takes(const net::Head& head);
  Task<> serve(http::Exchange* exchange);

 private:
  // "TENANT KEY" for the idempotency key of each creation that is in progress.
  std::set<std::string> creating_;
};

}  // namespace carrel::frontends::e2b
