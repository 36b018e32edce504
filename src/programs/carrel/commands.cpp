#include "programs/carrel/commands.h"

#include <algorithm>

#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/conversation/conversation.h"
#include "programs/carrel/connection.h"
#include "programs/carrel/flags.h"

namespace carrel::cli {
namespace {

Subcommand command_for(const operations::Operation& operation) {
  const operations::Command& command = operation.command;
  const size_t most = command.usage.empty() ? 0 : std::ranges::count(command.usage, ' ') + 1;
  const bool last_is_optional = command.usage.substr(command.usage.rfind(' ') + 1).starts_with('[');
  unsigned takes = kTakesJson;
  for (const std::string_view option : split(command.options, ' '))
    takes |= flag_named(option).group;
  return {.name = command.name,
          .summary = command.summary,
          .operands = command.usage,
          .least_operands = most - (last_is_optional ? 1 : 0),
          .most_operands = command.usage.ends_with("...]") ? SIZE_MAX : most,
          .takes = takes,
          .details = command.details,
          .operation = &operation};
}

void add_section(std::vector<Subcommand>& all, operations::Section section) {
  for (const operations::Operation& operation : operations::operations_in(section)) {
    const std::string_view name = operation.command.name;
    if (name.empty()) continue;
    // A member of a group, such as `image ls`, goes after the group's other members.
    const std::string_view group = name.substr(0, name.find(' ') + 1);
    const auto last = std::find_if(all.rbegin(), all.rend(), [&](const Subcommand& each) {
      return each.name.starts_with(group);
    });
    all.insert(last != all.rend() ? last.base() : all.end(), command_for(operation));
  }
}

}  // namespace

std::vector<CommandGroup> command_groups() {
  using operations::Section;
  const auto group = [](std::string_view heading, std::span<const Subcommand> own,
                        std::optional<Section> section) {
    CommandGroup made{heading, {own.begin(), own.end()}};
    if (section) add_section(made.commands, *section);
    return made;
  };
  return {group("Your own agent", agent_commands(), std::nullopt),
          group("Its changes", {}, Section::review),
          group("Commands and files in a sandbox", sandbox_commands(), std::nullopt),
          group("Conversations", conversation_commands(), Section::conversation),
          group("What a sandbox may reach", boundary_commands(), Section::boundary),
          group("Unattended agents", turn_commands(), Section::turn),
          group("Environments, images and disk", content_commands(), Section::content),
          group("Tools", tool_commands(), Section::tool),
          group("The daemon, servers and clusters", daemon_commands(), Section::daemon)};
}

std::vector<Subcommand> subcommands() {
  std::vector<Subcommand> all;
  for (const CommandGroup& group : command_groups())
    std::ranges::copy(group.commands, std::back_inserter(all));
  return all;
}

Result<Job> prepare_operation(const Subcommand& command, const Options& options) {
  const operations::Command& row = command.operation->command;
  wire::OperationCall call{std::string(command.operation->id)};
  const std::vector<std::string_view> names = split(row.operands, ' ');
  for (size_t i = 0; i < options.operands.size(); ++i) {
    const std::string_view name = names.at(std::min(i, names.size() - 1));
    if (name == "{id}") CARREL_CHECK(ConversationId::parse(options.operands[i]));
    call.texts.push_back({std::string(name), options.operands[i]});
  }
  for (const std::string_view name : split(row.options, ' ')) {
    const auto& member = flag_named(name).member;
    if (const auto* flag = std::get_if<bool Options::*>(&member)) {
      if (options.**flag) call.texts.push_back({std::string(name), ""});
    } else if (const auto& value =
                   options.*std::get<std::optional<std::string> Options::*>(member)) {
      call.texts.push_back({std::string(name), *value});
    }
  }
  call.prints_to_terminal = ::isatty(STDOUT_FILENO) != 0;
  if (row.check != nullptr) CARREL_CHECK(row.check(call.texts));
  return call_daemon({std::move(call), options.json});
}

Job call_daemon(wire::DaemonRequest request, RelayOptions how) {
  return [request = std::move(request), how]() -> Result<int> {
    CARREL_TRY(Call call, Call::open(request));
    return relay(call, how);
  };
}

Result<int> call_with_input(const wire::DaemonRequest& request, Fd input) {
  if (uses_server()) {
    if (::dup2(input.get(), STDIN_FILENO) < 0) return fail_errno("read the input");
    return call_daemon(request, {.send_input = true})();
  }
  CARREL_TRY(Call call, Call::open(request, std::move(input)));
  return relay(call, {});
}

Result<uint64_t> Options::largest_image() const {
  return largest ? parse_size(*largest) : kDefaultLargestImage;
}

wire::Meter meter_for(const Options& options) {
  if (options.json || options.quiet) return wire::Meter::none;
  return ::isatty(STDERR_FILENO) != 0 ? wire::Meter::bar : wire::Meter::lines;
}

Result<> print(std::string_view text) { return write_output(STDOUT_FILENO, text); }

}  // namespace carrel::cli
