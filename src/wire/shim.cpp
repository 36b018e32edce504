#include "wire/shim.h"

#include <unistd.h>
#include "base/files.h"
#include "base/text.h"

namespace carrel::wire {

Result<ToolCommand> parse_tool_command(std::vector<std::string> words, bool json) {
  constexpr size_t kLargestArguments = size_t{32} << 20U;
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
    CARREL_TRY(command.arguments, read_to_end(STDIN_FILENO, kLargestArguments));
    // As when the program before us in a pipeline has failed.
    if (trim(command.arguments).empty())
      return fail(Code::invalid_request, "standard input is empty",
                  "send the arguments as a JSON object, or {} for none");
  }
  return command;
}

}  // namespace carrel::wire
