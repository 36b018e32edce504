#pragma once

#include "sandbox/live_sandbox.h"

namespace carrel {

// Passes one connection of a sandbox's ssh to the daemon's user's agent, under SshAgentRules.
// `origin` is the channel of the command that it came from.
Task<> lend_ssh_agent(Loop* loop, std::shared_ptr<Channel> program,
                      std::weak_ptr<LiveSandbox> sandbox, uint32_t origin);

}  // namespace carrel
