#include "sandbox/freeze.h"

namespace carrel {

Task<Result<std::shared_ptr<Channel>>> freeze(const std::shared_ptr<SandboxHandle>& sandbox) {
  return frozen_by(sandbox->call(wire::Freeze{}));
}

Task<Result<std::shared_ptr<Channel>>> frozen_by(std::shared_ptr<Channel> freezer) {
  CARREL_CO_TRY(const wire::Frame frame, co_await freezer->next());
  if (frame.kind == wire::Kind::data) co_return freezer;
  co_return fail(Code::io_error, "the sandbox's processes could not be held still",
                 "nothing has changed; try again");
}

Task<Result<>> thaw(std::shared_ptr<Channel> freezer) {
  if (!freezer) co_return Result<>();
  co_await freezer->write(wire::Stream::in, "r");
  const Result<Exit> exit = co_await follow(freezer, nullptr);
  co_return check_file_call(exit);
}

}  // namespace carrel
