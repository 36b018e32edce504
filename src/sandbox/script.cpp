#include "sandbox/script.h"

#include "lib/base/text.h"
#include "protocol/codec.h"
#include "sandbox/file_calls.h"

namespace carrel {

Script::Script(std::string text) : text_(std::move(text)) {
  // The guest may add a trap to the script.
  constexpr size_t kRoomForTrap = 256;
  // A script with a NUL stays an argument, so that check_command() refuses it.
  if (text_.size() > kLongestArgument - kRoomForTrap && !text_.contains('\0'))
    file_ = concat("/tmp/carrel-", random_id(), ".sh");
}

Command Script::command() const {
  return shell_command(file_.empty() ? text_
                                     : concat("eval \"$(command -p cat ", file_,
                                              "; command -p rm -f ", file_, ")\""));
}

Task<Result<>> Script::deliver(SandboxHandle* sandbox, User user,
                               Cancellation* cancellation) const {
  if (file_.empty()) co_return Result<>();
  const std::map<std::string, std::string> files{{file_, text_}};
  // The file of root's script is root's, so that no other process can change what root runs.
  const wire::Actor actor = user == User::root ? wire::Actor::root : wire::Actor::user;
  CARREL_CO_CHECK(co_await write_sandbox_files(sandbox, &files, cancellation, actor));
  co_return cancellation->check();
}

}  // namespace carrel
