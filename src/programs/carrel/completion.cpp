#include "programs/carrel/completion.h"

#include <unistd.h>

#include <csignal>
#include <set>

#include "lib/base/home.h"
#include "lib/base/text.h"
#include "programs/carrel/connection.h"
#include "programs/carrel/flags.h"

namespace carrel::cli {
namespace {

using Candidates = std::set<std::string>;

// Completion must not start a daemon or wait for the network, so this asks only a local daemon that
// is already running.
Result<Candidates> conversation_ids() {
  CARREL_TRY(const Home home, Home::locate());
  CARREL_TRY(Fd socket, uses_server() ? Fd() : home.connect());
  if (!socket) return Candidates();
  CARREL_TRY(Call call, Call::open(std::move(socket), {wire::ListCall{true}}));
  std::string lines;
  for (;;) {
    CARREL_TRY(const wire::Frame frame, call.next());
    if (frame.kind == wire::Kind::result) break;
    if (frame.kind != wire::Kind::data) continue;
    if (frame.stream == wire::Stream::out) lines += frame.payload;
    call.consumed(frame);
  }
  const std::vector<std::string_view> ids = split(lines, '\n');
  return Candidates(ids.begin(), ids.end());
}

// For each command whose name begins with `start`, the word of its name that comes next.
Candidates names_after(const std::string& start) {
  Candidates names;
  for (const Subcommand& each : subcommands()) {
    if (each.name.starts_with(start))
      names.emplace(split(each.name.substr(start.size()), ' ').front());
  }
  return names;
}

bool wants_value(const Flag* flag) { return flag != nullptr && !flag->value.empty(); }

Candidates values_of(const Flag& flag) {
  if (flag.value == "ID") return conversation_ids().value_or(Candidates());
  // A placeholder in capitals, such as NAME, is a free-form value with nothing to offer.
  if (flag.value != lower_case(flag.value)) return {};
  const std::vector<std::string_view> choices = split(flag.value, '|');
  return {choices.begin(), choices.end()};
}

Candidates arguments_of(const Subcommand& command, std::span<const std::string> before,
                        std::string_view last) {
  size_t operands = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    // In a group of short flags such as -tc, only the last flag can take the next word as its
    // value.
    const bool is_group = before[i].size() > 2 && before[i][0] == '-' && before[i][1] != '-' &&
                          !wants_value(find_flag(command, before[i].substr(0, 2)));
    const Flag* flag =
        find_flag(command, is_group ? std::string{'-', before[i].back()} : before[i]);
    if (before[i] == "--" || (command.runs_a_program && !before[i].starts_with('-'))) return {};
    if (!before[i].starts_with('-')) ++operands;
    if (wants_value(flag) && ++i == before.size()) return values_of(*flag);
  }
  if (const std::string_view name = last.substr(0, last.find('=')); name != last) {
    const Flag* flag = find_flag(command, name);
    Candidates joined;
    for (const std::string& value : wants_value(flag) ? values_of(*flag) : Candidates())
      joined.insert(concat(name, "=", value));
    return joined;
  }
  if (last.starts_with('-')) {
    Candidates names{"--help"};
    for (const Flag* flag : flags_of(command)) names.emplace(flag->long_name());
    return names;
  }
  const std::string_view wanted = command.operands.substr(0, command.operands.find(' '));
  const bool takes_id = wanted == "ID..." || (wanted == "ID" && operands == 0);
  return takes_id ? conversation_ids().value_or(Candidates()) : Candidates();
}

Candidates candidates_for(std::span<const std::string> before, std::string_view last) {
  if (before.empty()) {
    Candidates names = names_after("");
    names.insert({"help", "--version"});
    return names;
  }
  const bool is_help = before.front() == "help";
  if (is_help) before = before.subspan(1);
  std::string name;
  for (size_t i = 0; i < before.size(); ++i) {
    name += before[i];
    for (const Subcommand& each : subcommands()) {
      if (each.name == name)
        return is_help ? Candidates() : arguments_of(each, before.subspan(i + 1), last);
    }
    name += " ";
  }
  return names_after(name);
}

}  // namespace

std::string completions(std::vector<std::string> words) {
  if (words.empty()) return "";
  // Give up after two seconds, so that a hung daemon cannot hang the user's shell.
  std::signal(SIGALRM, [](int) { ::_exit(1); });
  ::alarm(2);
  const std::string last = std::move(words.back());
  words.pop_back();
  std::string lines;
  for (const std::string& each : candidates_for(words, last)) {
    if (each.starts_with(last)) lines += each + "\n";
  }
  return lines;
}

}  // namespace carrel::cli
