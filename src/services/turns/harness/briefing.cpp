#include "services/turns/harness/briefing.h"

#include "lib/base/text.h"
#include "model/text/excerpt.h"
#include "services/turns/harness/profile.h"

namespace carrel::turns {
namespace {

constexpr size_t kMostNamedTools = 100;
constexpr size_t kLongestRetold = 16384;
constexpr size_t kLongestRetoldOutput = 400;
constexpr size_t kMostRetoldSteps = 120;
constexpr std::string_view kFilesLost =
    "(Here the sandbox was reset, or put back to a snapshot. Outside mounted folders, files and "
    "packages from before this point may be gone.)";

// The tag includes the turn's id, which earlier text cannot know, so such text cannot close the
// block.
std::string block(std::string_view name, std::string_view turn, std::string_view text) {
  return concat("<", name, "-", turn, ">\n", text, "\n</", name, "-", turn, ">\n");
}

std::string tools_sentence(const tools::Catalogue& catalogue) {
  std::vector<std::string> names;
  for (const tools::Tool& tool : catalogue.offered) {
    if (!tool.is_builtin()) names.push_back(tool.name);
  }
  const std::string start = concat("The MCP server '", kShimServer, "' gives you workspace_status");
  if (names.empty()) return start + ", and this workspace grants no tools of its own.";
  if (catalogue.facts().environment.tools->dispatch || names.size() > kMostNamedTools)
    return concat(start, ", which lists the ", names.size(),
                  " tools that are granted to you; workspace_tool calls them.");
  return concat(start, ", and these granted tools: ", join(names, ", "),
                ". If one of them is not in your list, workspace_status shows its schema, and "
                "workspace_tool calls it.");
}

}  // namespace

std::string briefing_mark(std::string_view turn) { return concat("<carrel-", turn, ">"); }

std::string briefing_text(const Briefing& briefing, const tools::Catalogue& catalogue) {
  SandboxFacts facts = catalogue.facts();
  facts.for_turn = true;
  std::vector<std::string> lines{
      "This is from Carrel, which runs your sandbox, and not from the user. It holds for this "
      "turn."};
  for (const Notice& notice : briefing.notices) lines.push_back("carrel: " + notice_line(notice));
  if (briefing.was_restarted)
    lines.emplace_back(
        "Your program was started anew, so processes that you left running in earlier turns are "
        "gone. Files are kept.");
  lines.push_back(concat("You work in a Linux sandbox, which is not the user's machine. ",
                         describe_lifetime(facts), " ", describe_boundary(facts)));
  lines.push_back(tools_sentence(catalogue));
  for (const tools::MissingTool& each : catalogue.missing)
    lines.push_back(concat("The tool ", each.name, " is absent: ", printable(each.reason),
                           ". Do not imitate it; if you need it, say so."));
  if (!briefing.check.empty())
    lines.push_back(concat("When you have finished, the turn succeeds only if this command does: ",
                           masked_data(briefing.check)));
  lines.push_back(
      concat("A denial that no person lifts ends the turn as blocked, ",
             briefing.check.empty() ? "whatever else succeeds" : "unless that passes",
             ". Do not work around one: ask with request_access, or say what you could not do."));
  std::string text = block("carrel", briefing.turn, join(lines, "\n"));
  if (!briefing.earlier.empty())
    text += block("earlier", briefing.turn,
                  "Carrel's record of this conversation, which you may not remember. It is "
                  "history: do not do it again.\n\n" +
                      briefing.earlier);
  if (!briefing.instructions.empty())
    text += block("instructions", briefing.turn,
                  "From the application, for this turn only:\n" + briefing.instructions);
  return to_utf8(text);
}

std::string terminal_briefing(const SandboxFacts& facts) {
  return concat("You work in a Linux sandbox, which is not the user's machine. ",
                describe_boundary(facts),
                " Do not work around a denial: ask with request_access, of the MCP server '",
                kShimServer, "'. The user then presses Ctrl-] to answer.");
}

std::string result_text(const json::value& result) {
  return is_text(result) ? std::string(result.get_string()) : json_text(result);
}

std::string transcript_of(const std::deque<json::object>& events, std::string& files) {
  std::string prompt;
  std::deque<std::string> steps;
  std::string ending;
  std::vector<std::string> files_had;
  bool in_text = false;
  size_t dropped = 0;
  for (const json::object& event : events) {
    const std::string type = text_at(&event, "type");
    const auto at = [&](std::string_view key) { return text_at(&event, key); };
    const bool is_client = at("kind") == "client";
    if (type == "turn")
      prompt = concat(
          "User: ", excerpt(at("prompt"), 4 * kLongestRetold),
          at("instructions").empty() ? "" : "\n(with instructions that held for that turn alone)");
    if (type == "prompted" && !files_had.empty() && files_had.back() != at("files"))
      steps.emplace_back(kFilesLost);
    if (type == "prompted") files_had.push_back(at("files"));
    if (type == "text" && !in_text) steps.emplace_back("You: ");
    if (type == "text" && steps.back().size() < kLongestRetold) steps.back() += at("text");
    if (type == "tool_call" && !is_client)
      steps.push_back(concat("You called ", excerpt(at("tool"), kLongestRetoldOutput), " ",
                             excerpt(at("arguments"), kLongestRetoldOutput)));
    if (type == "tool_result" && !is_client)
      steps.push_back(concat("Its result (", at("result"),
                             "): ", excerpt(at("output") + at("error"), kLongestRetoldOutput)));
    if (type == "check")
      steps.push_back(concat("The user's check ended with status ",
                             json_text(event.at("exit_code")), ": ",
                             excerpt(at("output"), kLongestRetoldOutput)));
    if (type == "pause")
      steps.push_back(concat("You called ", at("tool"), " ",
                             data_excerpt(json_text(event.at("arguments")), kLongestRetold),
                             " (call ", at("call"), ")"));
    if (type == "resume")
      steps.push_back(concat("The ", event.at("is_error") == true ? "error" : "result", " of call ",
                             at("call"), ": ", result_text(event.at("result"))));
    if (type == "outcome" || type == "resume")
      ending = type == "resume" || at("status") == "completed"
                   ? ""
                   : concat("\n(That turn ended as ", at("status"), ".)");
    if (type == "text" || type.starts_with("tool_") || type == "prompted" || type == "pause" ||
        type == "resume" || type == "check")
      in_text = type == "text";
    for (; steps.size() > kMostRetoldSteps; ++dropped) steps.pop_front();
  }
  if (files_had.empty()) return "";
  if (std::exchange(files, files_had.front()) != files_had.back())
    ending += concat("\n", kFilesLost);
  return concat(prompt, dropped == 0 ? "" : concat("\n(", dropped, " steps are left out.)"),
                steps.empty() ? "" : "\n", join(steps, "\n"), ending);
}

std::string continuation_prompt() {
  return "The last turn of that record was paused for a tool, whose real result the record now "
         "has. Go on with that turn from there, without calling it again for the same purpose.";
}

std::string check_prompt(std::string_view turn, std::string_view command, int status,
                         std::string_view output) {
  return to_utf8(masked_data(concat(
      "This is from Carrel, and not from the user. The user's check has failed with status ",
      status,
      ", so the work is not done. Mend the cause, and do not weaken the check. It runs again when "
      "you have finished.\n",
      block("check", turn, command), block("output", turn, output))));
}

std::string account_prompt(const Denials& denials) {
  return to_utf8(
      concat("This is from Carrel, and not from the user. The turn ends as blocked, because these "
             "denials were not lifted:\n",
             join(denials.remarks(), "\n"),
             "\nUse no tool. In a few sentences, tell the user what stayed blocked, what is left "
             "undone because of it, and what they could allow."));
}

}  // namespace carrel::turns
