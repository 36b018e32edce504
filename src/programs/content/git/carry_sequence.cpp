#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "programs/content/git/git_folder.h"

namespace carrel::git {
namespace {

// Enough for the host's git to go on, or to abort and give an autostash back. A strategy, a signing
// key or other options could name a program.
constexpr std::string_view kStateFiles =
    " abort-safety amend applying author-script autostash done drop_redundant_commits end "
    "final-commit git-rebase-todo git-rebase-todo.backup head head-name info interactive keep last "
    "message messageid msg msgnum next no-reschedule-failed-exec onto orig-head original-commit "
    "patch quiet quoted-cr rebasing rewritten rewritten-list scissors sign stopped-sha threeway "
    "todo utf8 ";

bool has_only_plain_steps(std::string_view todo) {
  constexpr auto kSteps = std::to_array<std::string_view>(
      {"pick", "p", "revert", "reword", "r", "edit", "e", "squash", "s", "fixup", "f", "drop", "d",
       "break", "b", "noop", "#", ""});
  return std::ranges::all_of(split(todo, '\n'), [&](std::string_view line) {
    return line.starts_with('#') || std::ranges::count(kSteps, line.substr(0, line.find(' '))) > 0;
  });
}

bool is_harmless(const std::string& file, std::string_view text) {
  if (file == "apply-opt") return trim(text).empty();
  // The patches that `git am` has yet to apply are named by their numbers.
  return parse_unsigned(file) ||
         (!file.contains(' ') && kStateFiles.contains(concat(" ", file, " ")) &&
          (!file.ends_with("todo") || has_only_plain_steps(text)));
}

Result<> carry_state(const GitFolder& folder, const std::string& state) {
  for (const std::string& path : folder.written(state)) {
    const std::optional<std::string> text = folder.read_ours(path);
    const std::string file = path.substr(std::min(path.size(), state.size() + 1));
    const bool is_carried = is_harmless(file, text.value_or(""));
    if (file.ends_with("todo") && !is_carried)
      folder.remark(
          "a rebase with steps that run commands is under way; the host's git can abort it, but "
          "not go on with it");
    if (file.empty() || (text && !is_carried)) continue;
    CARREL_CHECK(folder.write(path, text));
    CARREL_CHECK(folder.drop(path));
  }
  return {};
}

}  // namespace

Result<> carry_sequence(const GitFolder& folder, const std::string& own) {
  const overlays::Overlay& overlay = folder.overlay();
  for (const std::string_view name : overlays::kSequenceFolders) {
    const std::string state = overlays::child_path(own, name);
    if (!folder.is_written(state)) continue;
    const std::string mark = "sequence-" + stable_hash(folder.in_overlay(state));
    const bool is_fresh = std::ranges::any_of(
        std::array{"/head-name", "/head", "/last"},
        [&](const char* file) { return folder.read_ours(state + file).has_value(); });
    // What stayed in the sandbox would otherwise make its git believe that the rebase goes on.
    const bool has_host_ended =
        !overlay.read_mark(mark).empty() && !is_fresh && !exists(folder.on_host(state));
    const bool has_ended = has_host_ended || overlay.layer_of(folder.in_overlay(state)) < 0;
    CARREL_CHECK(has_ended ? folder.remove_folder(state) : carry_state(folder, state));
    CARREL_CHECK(overlays::write_own_file(overlay.folder(), mark,
                                          exists(folder.on_host(state)) ? "on the host" : ""));
  }
  return {};
}

}  // namespace carrel::git
