#pragma once

#include "services/tools/tool.h"
#include "services/turns/harness/agent.h"
#include "services/turns/harness/updates.h"

namespace carrel::turns {

// The caller who started or resumed a turn, and the settings for it.
struct TurnSetup {
  Authority who;
  Plan plan;
  std::unique_ptr<tools::ToolSession> tool_session;
  // These mask the caller's own key, for no longer than the turn.
  std::vector<Mask> masks;
};

// What a Turn shares with its parts: the ModelMeter, the ClientCalls and the check.
struct TurnContext {
  enum class Phase : uint8_t {
    working,
    // The agent is reporting what stayed blocked, and cannot call client tools.
    accounting,
    ending,
  };

  const ConversationKey& key() const { return log->row().conversation; }
  Principal principal() const { return {setup.who, is_interactive, true}; }
  // A further handle on the sandbox, for Carrel's own work in it.
  std::shared_ptr<SandboxHandle> maintenance_handle() const {
    return services.conversations.revisit(principal(), key(), sandbox->guest());
  }

  bool is_stopped() const { return stop->cancellation.cancelled(); }
  bool has_ended() const { return phase == Phase::ending; }
  bool is_over() const { return is_stopped() || has_ended(); }

  // Each of these stops the turn, unless it is over. A paused turn that fails stays paused.
  void fail_with(const Failure& failure);
  void fail_with(const Error& error) {
    fail_with(Failure{error, is_worth_another_turn(error.code)});
  }
  void fail_if_flooded();
  void cancel(const Details& by);
  // Ends the harness of a turn that waits for a client tool. The turn stays paused.
  void end_harness();

  const tools::Gateway::Parts& services;
  std::shared_ptr<TurnLog> log;
  TurnSetup setup;
  bool is_interactive = setup.tool_session->target().interactive;
  std::shared_ptr<tools::CallState> stop = std::make_shared<tools::CallState>(services.loop);
  std::shared_ptr<Event> changed = std::make_shared<Event>(services.loop);
  // Null while the turn is paused.
  std::shared_ptr<SandboxHandle> sandbox;
  std::shared_ptr<Agent> agent;
  std::optional<UpdateReader> updates;
  Phase phase = Phase::working;
  bool is_paused = false;
  // The harness is being ended, and the turn stays paused.
  bool is_harness_ended = false;
};

}  // namespace carrel::turns
