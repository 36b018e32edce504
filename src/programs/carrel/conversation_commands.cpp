// The commands that look at conversations, or change their lifetime.
#include "model/conversation/conversation.h"
#include "programs/carrel/commands.h"

namespace carrel::cli {

Result<Job> about(const Options& options, wire::DaemonCall call) {
  CARREL_CHECK(ConversationId::parse(options.operands.front()));
  return call_daemon({std::move(call), options.json});
}

namespace {

Result<Job> prepare_list(const Options& options) {
  return call_daemon({wire::ListCall{options.quiet}, options.json});
}

Result<Job> prepare_show(const Options& options) {
  return about(options, wire::ShowCall{options.operands.front()});
}

Result<Job> prepare_events(const Options& options) {
  return about(options, wire::EventsCall{options.operands.front()});
}

Result<Job> prepare_remove(const Options& options) {
  for (const std::string& id : options.operands) CARREL_CHECK(ConversationId::parse(id));
  return about(options, wire::RemoveCall{options.operands});
}

template <bool files_too>
Result<Job> prepare_take_away(const Options& options) {
  return about(options, wire::TakeAwayCall{options.operands.front(), files_too});
}

Result<Job> prepare_notices(const Options& options) {
  wire::NoticesCall call{options.operands.front()};
  if (options.audience) {
    CARREL_TRY(call.audience, parse_audience(*options.audience));
  }
  return about(options, call);
}

Result<Job> prepare_fork(const Options& options) {
  CARREL_CHECK(ConversationId::parse(options.operands[1]));
  return about(options, wire::ForkCall{options.operands[0], options.operands[1], options.snapshot});
}

using Action = wire::SnapshotCall::Action;

template <Action action>
Result<Job> prepare_snapshot(const Options& options) {
  wire::SnapshotCall call{action, options.operands.front()};
  if (options.operands.size() > 1) call.name = options.operands[1];
  return about(options, call);
}

constexpr auto kConversationCommands = std::to_array<Subcommand>({
    {"ls", "List conversations", "", 0, 0, kTakesIds | kTakesJson, false, prepare_list, R"(
Example:
  carrel ls --json
)"},
    {"show", "Show one conversation, without waking it", "ID", 1, 1, kTakesJson, false,
     prepare_show, R"(
Example:
  carrel show build
)"},
    {"notices", "Show what a conversation has lost and not yet been told of", "ID", 1, 1,
     kTakesAudience | kTakesJson, false, prepare_notices, R"(
Reading consumes nothing: the next call still delivers them.

Example:
  carrel notices build --audience model
)"},
    {"sleep", "End a conversation's processes, and keep its files", "ID", 1, 1, kTakesJson, false,
     prepare_take_away<false>, R"(
Example:
  carrel sleep build
)"},
    {"reset", "Delete a conversation's files, and keep the conversation", "ID", 1, 1, kTakesJson,
     false, prepare_take_away<true>, R"(
Example:
  carrel reset build
)"},
    {"rm", "Delete conversations, with their files and snapshots", "ID...", 1, SIZE_MAX, kTakesJson,
     false, prepare_remove, R"(
Example:
  carrel rm build demo
)"},
    {"events", "Show what was done in a conversation, and by whom", "ID", 1, 1, kTakesJson, false,
     prepare_events, R"(
Example:
  carrel events build
)"},
    {"fork", "Make a new conversation with a copy of another's files", "ID NEW", 2, 2,
     kTakesSnapshot | kTakesJson, false, prepare_fork, R"(
Examples:
  carrel fork build experiment
  carrel fork build retry --snapshot before-upgrade
)"},
    {"snapshot create", "Copy a conversation's files as they are at this moment", "ID [NAME]", 1, 2,
     kTakesJson, false, prepare_snapshot<Action::create>, R"(
Its processes stand still during the copy, and then go on. Prints the name.
Example:
  carrel snapshot create build before-upgrade
)"},
    {"snapshot ls", "List a conversation's snapshots", "ID", 1, 1, kTakesJson, false,
     prepare_snapshot<Action::list>, R"(
Example:
  carrel snapshot ls build
)"},
    {"snapshot restore", "End its processes, and replace its files with a snapshot's", "ID NAME", 2,
     2, kTakesJson, false, prepare_snapshot<Action::restore>, R"(
Example:
  carrel snapshot restore build before-upgrade
)"},
    {"snapshot rm", "Delete a snapshot", "ID NAME", 2, 2, kTakesJson, false,
     prepare_snapshot<Action::remove>, R"(
Example:
  carrel snapshot rm build before-upgrade
)"},
});

}  // namespace

std::span<const Subcommand> conversation_commands() { return kConversationCommands; }

}  // namespace carrel::cli
