// The commands that look at conversations, or change their lifetime.
#include "model/conversation/conversation.h"
#include "programs/carrel/commands.h"

namespace carrel::cli {

Result<Job> call_on_conversation(const Options& options, wire::DaemonCall call) {
  CARREL_CHECK(ConversationId::parse(options.operands.front()));
  return call_daemon({std::move(call), options.json});
}

namespace {

Result<Job> prepare_list(const Options& options) {
  return call_daemon({wire::ListCall{options.quiet}, options.json});
}

Result<Job> prepare_events(const Options& options) {
  return call_on_conversation(options, wire::EventsCall{options.operands.front()});
}

Result<Job> prepare_remove(const Options& options) {
  for (const std::string& id : options.operands) CARREL_CHECK(ConversationId::parse(id));
  return call_daemon({wire::RemoveCall{options.operands, options.force}, options.json});
}

constexpr auto kConversationCommands = std::to_array<Subcommand>({
    {"ls", "List conversations", "", 0, 0, kTakesIds | kTakesJson, false, prepare_list, R"(
Example:
  carrel ls --json
)"},
    {"rm", "Delete conversations, with their files and snapshots", "ID...", 1, SIZE_MAX,
     kTakesForce | kTakesJson, false, prepare_remove, R"(
Example:
  carrel rm build demo
)"},
    {"events", "Show what was done in a conversation, and by whom", "ID", 1, 1, kTakesJson, false,
     prepare_events, R"(
Example:
  carrel events build
)"},
});

}  // namespace

std::span<const Subcommand> conversation_commands() { return kConversationCommands; }

}  // namespace carrel::cli
