#include "frontends/cli/turn_printer.h"

#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/policy/denial.h"
#include "model/text/excerpt.h"
#include "model/text/typed_word.h"
#include "services/views/change_views.h"

namespace carrel::frontends {
namespace {

constexpr size_t kLongestLine = 160;

std::string line(std::string_view text) { return concat("carrel: ", printable(text), "\n"); }

std::string gist(std::string_view text) {
  std::vector<std::string_view> lines = split(text, '\n');
  for (std::string_view& each : lines) each = trim(each);
  return excerpt(join(lines, " "), kLongestLine);
}

std::string call_gist(const json::object& event) {
  const std::string tool = text_at(&event, "tool");
  const std::string arguments = text_at(&event, "arguments");
  const Result<json::value> parsed = parse_json(arguments, "");
  const std::string command = parsed ? text_at(parsed->if_object(), "command") : "";
  if (text_at(&event, "kind") != "harness") return gist(concat(tool, " ", arguments));
  return gist(command.empty() || tool.contains(command) ? tool : command);
}

std::string retry_line(const json::object& event) {
  const auto wait = std::chrono::ceil<std::chrono::seconds>(
      std::chrono::milliseconds(event.at("wait_ms").to_number<int64_t>()));
  const std::string hint = text_at(object_at(&event, "error"), "hint");
  // Show the hint at the first retry, so that a mistyped address is not discovered minutes later.
  const bool shows_hint = event.at("attempt") == 1 && !hint.starts_with("try again");
  return line(concat("waiting ", format_duration(wait), " to try the model again: ",
                     gist(text_at(object_at(&event, "error"), "message")),
                     shows_hint ? "; if that lasts, " + hint : ""));
}

std::string check_lines(const json::object& event) {
  if (event.at("exit_code") == 0) return line("the check passed");
  const std::string output = printable_lines(text_at(&event, "output"));
  return concat(output, output.empty() || output.ends_with('\n') ? "" : "\n",
                line(concat("the check failed with status ", json_text(event.at("exit_code")),
                            event.at("retried") == true ? "; the agent gets its output" : "")));
}

std::string change_lines(const json::object* changes) {
  if (changes == nullptr) return "";
  const ChangeSummary summary = change_summary_of(*changes, 20);
  const bool has_commits = flag_at(changes, "commits");
  const std::string id = typed_word(text_at(changes, "conversation"));
  std::string lines =
      line(concat("to review: ", count_changes(summary), has_commits ? ", and new commits" : ""));
  for (const std::string& each : summary_lines(summary)) lines += concat("carrel: ", each, "\n");
  if (summary.total() == 0 && !has_commits) return lines;
  return lines +
         line(concat("next: `carrel diff ", id, "`, then `carrel apply ",
                     has_commits ? "--branch NAME " : "", id, "` or `carrel undo ", id, "`"));
}

}  // namespace

std::string printable_lines(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\n\t"), text.size());
    shown += printable(text.substr(0, end));
    shown += text.substr(end, 1);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return shown;
}

std::string TurnPrinter::aside() {
  const std::string words = std::exchange(words_, {});
  return trim(words).empty() ? "" : line("agent: " + gist(words));
}

std::string TurnPrinter::ending(const json::object& outcome) {
  std::string lines;
  if (const json::object* error = object_at(&outcome, "error"))
    lines = error_lines({parse_code(text_at(error, "code")).value_or(Code::harness_failed),
                         text_at(error, "message"), text_at(error, "hint")});
  const json::object& usage = outcome.at("usage").as_object();
  const std::string reason = text_at(&outcome, "reason");
  const auto count = [&](std::string_view key) { return json_text(usage.at(key)); };
  if (const json::value* more = outcome.if_contains("unlisted_denials");
      more != nullptr && *more != 0)
    lines += line(concat("and ", json_text(*more), " more denied attempts, which are not listed"));
  return lines + line(concat(text_at(&outcome, "status"), reason.empty() ? "" : ": ", reason,
                             usage.at("requests") == 0
                                 ? ""
                                 : concat(" (", usage.at("estimated") == true ? "about " : "",
                                          count("input_tokens"), " tokens in, ",
                                          count("output_tokens"), " out)")));
}

std::string TurnPrinter::tell(const json::object& event) {
  const std::string type = text_at(&event, "type");
  const auto at = [&](std::string_view key) { return text_at(&event, key); };
  if (type == "text") {
    const std::string earlier =
        std::exchange(message_, event.at("message")) != event.at("message") ? aside() : "";
    if (words_.size() < 4 * kLongestLine) words_ += at("text");
    return earlier;
  }
  if (type == "account") words_.clear();
  if (type == "tool_call") return aside() + line("tool: " + call_gist(event));
  if (type == "tool_result" && at("result") != "ok" && at("result") != "denied")
    return line(concat("  ", at("result"), ": ", gist(at("error") + at("output"))));
  if (type == "model_retry") return retry_line(event);
  if (type == "model_request" && event.at("main") == true && event.contains("error"))
    return line("model: " + gist(text_at(object_at(&event, "error"), "message")));
  if (type == "check_started")
    return aside() + line("check: " + excerpt(at("command"), kLongestLine));
  if (type == "check") return check_lines(event);
  if (type == "notice") return line(concat("notice: ", at("reason"), ": ", at("text")));
  if (type == "denials_unobserved") return line(std::string(kUnobservedRemark));
  if (type == "missing_tool") return line(concat("missing tool ", at("name"), ": ", at("reason")));
  if (type == "denial" && event.at("quiet") != true)
    return line(concat("blocked: ", at("kind"), " ", at("target"), ": ", at("remedy")));
  if (type == "approval" && at("status") == "approved")
    return line(concat("approved: ", at("kind"), " ", at("target")));
  if (type == "connection_failed")
    return line(
        concat("the connection to ", at("target"), " was allowed, and failed: ", at("error")));
  if (type == "turn" && event.contains("conversation"))
    return line(concat("the conversation is ", at("conversation"), "; -c ", at("conversation"),
                       " goes on with it"));
  if (type == "git") return line(at("message"));
  if (type == "changes_unknown") return line("the changes could not be listed: " + at("message"));
  return type == "outcome" ? ending(event) + change_lines(object_at(&event, "changes")) : "";
}

}  // namespace carrel::frontends
