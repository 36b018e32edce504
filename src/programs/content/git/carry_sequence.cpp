#include "lib/base/text.h"
#include "programs/content/git/git_folder.h"

namespace carrel::git {
namespace {

// Enough for the host's git to go on, or to abort and give an autostash back. A strategy, a signing
// key or other options could name a program.
constexpr auto kStateFiles = std::to_array<std::string_view>({"abort-safety",
                                                              "amend",
                                                              "author-script",
                                                              "autostash",
                                                              "done",
                                                              "drop_redundant_commits",
                                                              "end",
                                                              "git-rebase-todo",
                                                              "git-rebase-todo.backup",
                                                              "head",
                                                              "head-name",
                                                              "interactive",
                                                              "message",
                                                              "msgnum",
                                                              "no-reschedule-failed-exec",
                                                              "onto",
                                                              "orig-head",
                                                              "patch",
                                                              "quiet",
                                                              "rebasing",
                                                              "rewritten-list",
                                                              "stopped-sha",
                                                              "todo"});

bool has_only_plain_steps(std::string_view todo) {
  constexpr auto kSteps = std::to_array<std::string_view>(
      {"pick", "p", "revert", "reword", "r", "edit", "e", "squash", "s", "fixup", "f", "drop", "d",
       "break", "b", "noop", "#", ""});
  return std::ranges::all_of(split(todo, '\n'), [&](std::string_view line) {
    return line.starts_with('#') || std::ranges::count(kSteps, line.substr(0, line.find(' '))) > 0;
  });
}

}  // namespace

Result<> carry_sequence(const GitFolder& folder, const std::string& own) {
  for (const std::string_view name : {"rebase-merge", "rebase-apply", "sequencer"}) {
    const std::string state = overlays::child_path(own, name);
    if (!folder.is_written(state)) continue;
    if (folder.overlay().layer_of(folder.in_overlay(state)) < 0) {
      CARREL_CHECK(folder.remove_folder(state));
      continue;
    }
    for (const std::string& path : folder.written(state)) {
      const std::optional<std::string> text = folder.read_ours(path);
      const std::string file = path.substr(std::min(path.size(), state.size() + 1));
      const bool is_carried = std::ranges::count(kStateFiles, file) > 0 &&
                              (!file.ends_with("todo") || has_only_plain_steps(text.value_or("")));
      if (file.ends_with("todo") && !is_carried)
        folder.remark(
            "a rebase with steps that run commands is under way; the host's git can abort it, but "
            "not go on with it");
      if (file.empty() || (text && !is_carried)) continue;
      CARREL_CHECK(folder.write(path, text));
      CARREL_CHECK(folder.drop(path));
    }
  }
  return {};
}

}  // namespace carrel::git
