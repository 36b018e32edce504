#include "protocol/shim.h"

#include <unistd.h>
#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::wire {

std::unexpected<Error> arguments_too_large(size_t most_mebibytes) {
  return fail(Code::too_large,
              concat("the arguments are over the limit of ", most_mebibytes, " MiB"),
              "pass a file's path in place of its content");
}

Result<ToolCommand> parse_tool_command(std::vector<std::string> words, bool json,
                                       size_t most_mebibytes) {
  ToolCommand command{.json = json};
  if (words.empty() || (words.size() == 1 && words[0] == "ls")) return command;
  if (words[0] != "call" || words.size() < 2 || words.size() > 3) {
    return fail(
        Code::invalid_request, concat(quote(join(words, " ")), " neither lists nor calls tools"),
        R"(write `tools`, or `tools call TOOL '{"name": "value"}'` with the arguments as one word)");
  }
  command.tool = words[1];
  if (words.size() == 3) command.arguments = words[2];
  if (command.arguments == "-") {
    Result<std::string> input = read_to_end(STDIN_FILENO, most_mebibytes << 20U);
    if (!input && input.error().code == Code::too_large) return arguments_too_large(most_mebibytes);
    CARREL_TRY(command.arguments, std::move(input));
    // Empty input is an error, because it may mean that the previous program in a pipeline failed.
    if (trim(command.arguments).empty())
      return fail(Code::invalid_request, "standard input is empty",
                  "send the arguments as a JSON object, or {} for none");
  }
  return command;
}

}  // namespace carrel::wire
