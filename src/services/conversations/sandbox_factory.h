#pragma once

#include "services/conversations/capacity_limiter.h"
#include "services/conversations/spec_resolver.h"

namespace carrel {

inline constexpr Metric kStartTime{"carrel_sandbox_start_seconds",
                                   "Time until a sandbox is ready, blank or on stored files."};

// A program inside a sandbox that has connected for its tools, or for the model.
struct ShimConnection {
  std::shared_ptr<Channel> channel;
  wire::ShimKind kind = wire::ShimKind::mcp;
  std::weak_ptr<LiveSandbox> guest;
  ConversationKey key;
  // The channel of the command that it came from, and who ran that command.
  uint32_t origin = 0;
  std::shared_ptr<const Principal> principal;
};

// A machine that was started ahead of time with a program in it, and has served nobody.
struct WarmMachine {
  std::shared_ptr<Machine> machine;
  std::shared_ptr<Link> link;
  // Runs once its sandbox has been made.
  std::function<void(LiveSandbox&)> hand_over;
};

// Starts a sandbox with its limits and its boundary in force. It stores nothing.
class SandboxFactory {
 public:
  SandboxFactory(const ConversationDependencies& deps, ConversationRegistry& registry,
                 LiveSandboxes& live)
      : deps_(deps), registry_(registry), live_(live), limiter_(deps, registry, live) {}

  // `conversation` is null for a throwaway. `on_launch` runs once every check has passed.
  Task<Result<std::shared_ptr<LiveSandbox>>> start(const ResolvedSpec* spec,
                                                   ResolvedBundles bundles,
                                                   const Conversation* conversation,
                                                   ConversationKey key,
                                                   std::function<void()> on_launch = {});
  // Puts in force any revision that was stored after the call resolved its own.
  Task<Result<>> catch_up(std::shared_ptr<LiveSandbox> guest, const ResolvedSpec* spec);

  // Set these before the first start.
  std::function<Task<>(ShimConnection)> shim_server;
  std::function<std::optional<WarmMachine>(const MachineSpec&, const ResolvedSpec&)> take_warm;

 private:
  void answer_shims(const std::shared_ptr<LiveSandbox>& guest, ConversationKey key);
  Task<> serve_shim(ShimConnection connection);

  const ConversationDependencies& deps_;
  const ConversationRegistry& registry_;
  LiveSandboxes& live_;
  CapacityLimiter limiter_;
};

}  // namespace carrel
