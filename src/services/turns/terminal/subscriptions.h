#pragma once

#include "egress/web.h"
#include "services/turns/gate.h"

namespace carrel::turns {

// Finds the token of a caller's subscription. Codex's login is renewed in its own file, as Codex
// would do on the host.
class Subscriptions {
 public:
  Subscriptions(Loop& loop, Web& web) : loop_(loop), web_(web), renewing_(loop) {}

  Task<Result<std::optional<Subscription>>> find(const Profile* profile,
                                                 const Variables* variables);

 private:
  Task<Result<>> renew(WebRequest request, std::string file, json::object* stored);

  Loop& loop_;
  Web& web_;
  // A refresh token works only once.
  Mutex renewing_;
};

}  // namespace carrel::turns
