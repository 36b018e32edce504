#include "model/environment/agent_settings.h"

#include <algorithm>

#include "lib/address/address.h"
#include "lib/base/text.h"
#include "model/environment/command.h"

namespace carrel {

Result<ModelApi> parse_model_api(std::string_view name) {
  const auto* found = std::ranges::find(kModelApis, name, &ModelApiInfo::name);
  if (found != kModelApis.end()) return found->api;
  return fail(Code::invalid_environment, concat("there is no model API ", quote(name)),
              "use anthropic, openai or gemini");
}

Result<> check_model_name(std::string_view name) {
  const auto fits = [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ||
           std::string_view("-_.:/@[]").contains(letter);
  };
  if (!name.empty() && name.size() <= 200 && !name.starts_with('-') &&
      std::ranges::all_of(lower_case(name), fits))
    return {};
  return fail(Code::invalid_request, concat(quote(name), " is not a model's name"),
              "use letters, digits and - _ . : / @ [ ]");
}

Result<> check_model_url(std::string_view url) {
  const Result<ServerUrl> parsed = parse_server_url(url);
  if (!parsed || url.find_first_of("?#") != std::string_view::npos)
    return fail(Code::invalid_request,
                "the model's URL is not of the form http[s]://HOST[:PORT][/PATH]",
                "start it with http:// or https://, and leave out any login and query; for "
                "example: https://api.anthropic.com");
  for (const std::string_view route : {"/messages", "/responses", "/chat/completions"}) {
    if (parsed->prefix.ends_with(route))
      return fail(Code::invalid_request,
                  "the model's URL names one route, and must be the API's base",
                  concat("leave out ", route));
  }
  return {};
}

Result<> validate_check_command(std::string_view command) {
  // An empty check often comes from an unset shell variable, and would pass whatever the agent had
  // done.
  if (trim(command).empty())
    return fail(Code::invalid_request, "the check is empty",
                "give a command, such as 'npm test', or leave the check out");
  return check_command(shell_command(std::string(command)));
}

Result<> check_harness_name(std::string_view name) {
  if (std::ranges::count(kHarnessNames, name) > 0) return {};
  return fail(Code::unknown_harness, concat("there is no harness ", quote(name)),
              concat(suggestion(name, kHarnessNames), "use one of ", join(kHarnessNames, ", "),
                     "; for any other ACP agent, set [harness] command"));
}

}  // namespace carrel
