#include "frontends/operations/handler.h"
#include "lib/base/text.h"
#include "model/text/typed_word.h"
#include "services/views/change_views.h"

namespace carrel::operations {
namespace {

using Form = Changes::Action;

std::vector<std::string> paths_of(const Call* call) {
  std::vector<std::string> paths;
  for (const NamedText& each : call->texts) {
    if (each.name == "paths" || each.name == "path") paths.push_back(each.value);
  }
  return paths;
}

std::string coloured(std::string_view patch) {
  std::string shown;
  bool is_in_header = false;
  for (const std::string_view line : split(patch, '\n')) {
    is_in_header = line.starts_with("diff ") || line.starts_with("# ") ||
                   (is_in_header && !line.starts_with("@@"));
    const std::string_view colour = is_in_header     ? "1"
                                    : line[0] == '+' ? "32"
                                    : line[0] == '-' ? "31"
                                    : line[0] == '@' ? "36"
                                                     : "";
    shown += colour.empty() ? concat(line, "\n") : concat("\033[", colour, "m", line, "\033[m\n");
  }
  return shown;
}

std::string summary_text(std::string_view heading, std::span<const Change> changes) {
  const ChangeSummary summary = summarize(changes, 20);
  std::string text = concat(heading, count_changes(summary), "\n");
  for (const std::string& line : summary_lines(summary)) text += line + "\n";
  return text;
}

std::vector<std::string> first_paths(std::span<const Change> changes, bool Change::* member) {
  constexpr size_t kMostNamed = 10;
  std::vector<std::string> paths;
  size_t count = 0;
  for (const Change& change : changes) {
    if (!(change.*member) || (member == &Change::is_sensitive && change.is_ignored)) continue;
    // Ignored files come by the thousand, so only their top folders are named.
    const std::string path =
        member == &Change::is_ignored ? change.path.substr(0, change.path.find('/')) : change.path;
    const std::string word = typed_path(path);
    if (std::ranges::count(paths, word) == 0 && count++ < kMostNamed) paths.push_back(word);
  }
  if (count > kMostNamed) paths.emplace_back("and more");
  return paths;
}

Answered list_changes(const Call* call) {
  const Form form = call->output == Call::Output::json       ? Form::list
                    : call->flag("stat")                     ? Form::count_lines
                    : call->output == Call::Output::terminal ? Form::readable_patch
                                                             : Form::patch;
  const std::vector<std::string> paths = paths_of(call);
  CARREL_CO_TRY(wire::ChangeReport report,
                co_await call->services.changes.read(call->who, call->conversation(), form, paths));
  Answer answer{.remarks = std::move(report.remarks)};
  if (form == Form::list) {
    answer.value = changes_json(report.changes);
    json::object summary = change_summary_json(report.changes);
    summary.erase("files");
    summary["commits"] = report.has_unapplied_commits;
    answer.beside["summary"] = std::move(summary);
    co_return answer;
  }
  if (form == Form::count_lines) {
    answer.text = diffstat(report.changes);
    co_return answer;
  }
  answer.text = form == Form::patch ? std::move(report.patch) : coloured(report.patch);
  if (const uint64_t ignored = summarize(report.changes, 0).ignored; ignored > 0 && paths.empty())
    answer.remarks.push_back(concat("ignored, and not shown: ", ignored, " in ",
                                    join(first_paths(report.changes, &Change::is_ignored), " ")));
  if (const auto sensitive = first_paths(report.changes, &Change::is_sensitive); !sensitive.empty())
    answer.remarks.push_back("sensitive, since the host could run them unasked: " +
                             join(sensitive, " "));
  co_return answer;
}

Answered get_patch(const Call* call) {
  constexpr uint64_t kLargestReadable = uint64_t{4} << 20U;
  const std::vector<std::string> paths = paths_of(call);
  const Form form = call->flag("readable") ? Form::readable_patch : Form::patch;
  const uint64_t largest = call->flag("readable") ? kLargestReadable : UINT64_MAX;
  CARREL_CO_TRY(
      wire::ChangeReport report,
      co_await call->services.changes.read(call->who, call->conversation(), form, paths, largest));
  co_return Answer{.text = std::move(report.patch)};
}

Answer applied_answer(const wire::ChangeReport& report, std::string_view heading) {
  Answer answer{.remarks = report.remarks, .text = summary_text(heading, report.changes)};
  answer.value =
      json::object{{"applied", changes_json(report.changes)},
                   {"left", changes_json(report.left)},
                   {"commit", report.commit.empty() ? json::value() : json::value(report.commit)},
                   {"remarks", array_of(report.remarks)}};
  if (const uint64_t ignored = summarize(report.left, 0).ignored; ignored > 0)
    answer.remarks.push_back(concat("left, since git ignores them: ", ignored, " in ",
                                    join(first_paths(report.left, &Change::is_ignored), " ")));
  return answer;
}

Answered make_branch(const Call* call) {
  const std::string branch = call->text("branch");
  if (!paths_of(call).empty() || call->flag("force"))
    co_return fail(Code::invalid_request, "a branch takes all the changes, and has no conflicts",
                   "leave out the paths and --force; `carrel discard` drops what you do not want");
  CARREL_CO_TRY(const wire::ChangeReport report, co_await call->services.changes.make_branch(
                                                     call->who, call->conversation(), branch));
  const std::string made =
      concat("made the branch ", printable(branch), " at ", report.commit.substr(0, 10));
  Answer answer = applied_answer(report, made + ": ");
  // Its commits may change files that the working tree has already.
  if (report.changes.empty()) answer.text = made + "\n";
  if (const auto sensitive = first_paths(report.changes, &Change::is_sensitive); !sensitive.empty())
    answer.remarks.push_back(
        "read these before you check the branch out, since the host could run them unasked: " +
        join(sensitive, " "));
  for (const Change& change : summarize(report.left, 10).listed)
    answer.remarks.push_back(
        concat("left, since it is a folder, a special file or in another repository: ",
               quote(change.path)));
  co_return answer;
}

Answered apply_changes(const Call* call) {
  if (call->flag("branch")) co_return co_await make_branch(call);
  const std::vector<std::string> paths = paths_of(call);
  CARREL_CO_TRY(wire::ChangeReport report,
                co_await call->services.changes.apply(call->who, call->conversation(), paths,
                                                      call->flag("force")));
  // An ignored file that was named is applied like any other.
  std::vector<Change> applied = report.changes;
  for (Change& change : applied) change.is_ignored = false;
  Answer answer = applied_answer(report, "");
  answer.text = summary_text("applied: ", applied);
  if (const auto sensitive = first_paths(report.left, &Change::is_sensitive); !sensitive.empty())
    answer.remarks.push_back(concat(
        "left, since the host could run them unasked; read them, and then name them: carrel apply ",
        typed_word(call->conversation()), " ", join(sensitive, " ")));
  co_return answer;
}

Answered discard_changes(const Call* call) {
  const std::vector<std::string> paths = paths_of(call);
  CARREL_CO_TRY(const wire::ChangeReport report,
                co_await call->services.changes.discard(call->who, call->conversation(), paths));
  Answer answer{.remarks = report.remarks, .text = summary_text("discarded: ", report.changes)};
  if (report.has_unapplied_commits)
    answer.remarks.emplace_back("the sandbox's new commits were discarded too");
  answer.value = changes_json(report.changes);
  co_return answer;
}

Answered undo_turn(const Call* call) {
  CARREL_CO_TRY(const wire::ChangeReport report,
                co_await call->services.changes.undo(call->who, call->conversation()));
  Answer answer{.text = summary_text("the turn is undone; left to review: ", report.changes)};
  answer.value = changes_json(report.changes);
  co_return answer;
}

}  // namespace

Handlers review_handlers() {
  return {{"listChanges", list_changes},
          {"getPatch", get_patch},
          {"applyChanges", apply_changes},
          {"discardChanges", discard_changes},
          {"undoTurn", undo_turn}};
}

}  // namespace carrel::operations
