#pragma once

#include "services/turns/terminal/subscriptions.h"
#include "services/turns/terminal/terminal_agent.h"
#include "storage/bundles.h"

namespace carrel::turns {

// Runs harnesses with their own interfaces, for `carrel agent`. Only an admin may, since no budget
// holds for them.
class TerminalAgents {
 public:
  TerminalAgents(tools::Gateway& gateway, Bundles& bundles)
      : gateway_(gateway), bundles_(bundles) {}

  // Of the request, only the target, the harness, the model and the caller's variables count. This
  // allocates nothing, and takes the harness for installed.
  Task<Result<Plan>> plan(Who who, const TurnRequest* request);

  struct Prepared {
    Command command;
    // Call these with the command's channel as soon as it is open, and when it has ended.
    std::function<void(uint32_t)> on_start;
    std::function<void()> on_end;
    std::vector<std::string> remarks;
  };
  Task<Result<Prepared>> prepare(std::shared_ptr<SandboxHandle> sandbox, Plan plan,
                                 Variables caller_variables, Cancellation* cancellation);

  // The agent whose placeholder the request has, or null.
  std::shared_ptr<ModelSupervisor> find(const ConversationKey& key, const net::Head& head) const;

 private:
  tools::Gateway& gateway_;
  Bundles& bundles_;
  Subscriptions subscriptions_{gateway_.parts().loop, gateway_.parts().http_client};
  std::vector<std::shared_ptr<TerminalAgent>> agents_;
};

}  // namespace carrel::turns
