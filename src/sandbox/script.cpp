#include "sandbox/script.h"

#include "lib/base/text.h"
#include "protocol/codec.h"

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
  CARREL_CO_CHECK(cancellation->check());
  // The file of root's script is root's, so that no other process can change what root runs.
  const wire::GuestCall request =
      wire::WriteFiles{.actor = user == User::root ? wire::Actor::root : wire::Actor::user};
  const auto call = cancellation->track(sandbox->call(request));
  const auto size = [](uint64_t count) { return wire::encode(count); };
  const std::string start = concat(size(file_.size()), file_, size(text_.size()));
  // These end the file and the list of files.
  const std::string end = size(0) + size(0);
  // If this stops early, the reply says why.
  co_await call->write(wire::Stream::in, start);
  co_await call->write(wire::Stream::in, text_);
  co_await call->write(wire::Stream::in, end);
  call->send(wire::Kind::eof, wire::Stream::in);
  const Result<Exit> exit = co_await follow(call, nullptr);
  CARREL_CO_CHECK(check_file_call(exit));
  co_return cancellation->check();
}

}  // namespace carrel
