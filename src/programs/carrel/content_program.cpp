#include "programs/carrel/content_program.h"

#include <sys/wait.h>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "protocol/frame.h"

namespace carrel::cli {

Result<std::string> run_content_program(std::vector<std::string> arguments) {
  CARREL_TRY(const std::string program, sibling_program("carrel-content"));
  arguments.insert(arguments.begin(), program);
  CARREL_TRY(Pipe answer, make_pipe());
  CARREL_TRY(const pid_t pid,
             spawn_program(arguments, own_variables(),
                           std::array{STDIN_FILENO, answer.write.get(), STDERR_FILENO}));
  answer.write.reset();
  Result<std::string> said = read_to_end(answer.read.get(), wire::kLargestRequest);
  ::waitpid(pid, nullptr, 0);
  return said;
}

}  // namespace carrel::cli
