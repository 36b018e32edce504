#pragma once

#include "egress/http_client.h"
#include "services/turns/gate.h"

namespace carrel::turns {

// Finds the token of a caller's subscription. Codex's login is renewed in its own file, as Codex
// would do on the host.
class Subscriptions {
 public:
  Subscriptions(Loop& loop, HttpClient& http_client)
      : loop_(loop), http_client_(http_client), renewing_(loop) {}

  Task<Result<std::optional<Subscription>>> find(const Profile* profile,
                                                 const Variables* variables);

 private:
  Task<Result<>> renew(WebRequest request, std::string file, json::object* stored);

  Loop& loop_;
  HttpClient& http_client_;
  // A refresh token works only once.
  Mutex renewing_;
};

}  // namespace carrel::turns
