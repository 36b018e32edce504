#include "sandbox/file_calls.h"

#include "lib/base/quantity.h"
#include "lib/base/text.h"

namespace carrel {
namespace {

Task<Result<>> write_unlocked(SandboxFile file, std::string content) {
  CARREL_CO_CHECK(file.cancellation->check());
  const auto call = file.cancellation->track(file.sandbox->call(wire::WriteFile{file.path}));
  // If this stops early, the reply says why.
  const std::string start = content.empty() ? "" : wire::encode(uint64_t{content.size()});
  const std::string end = wire::encode(uint64_t{0});
  co_await call->write(wire::Stream::in, start);
  co_await call->write(wire::Stream::in, content);
  co_await call->write(wire::Stream::in, end);
  call->send(wire::Kind::eof, wire::Stream::in);
  const Result<Exit> exit = co_await follow(call, nullptr);
  co_return check_file_call(exit);
}

}  // namespace

Task<Result<>> write_sandbox_files(SandboxHandle* sandbox,
                                   const std::map<std::string, std::string>* files,
                                   Cancellation* cancellation, wire::Actor actor) {
  CARREL_CO_CHECK(cancellation->check());
  const wire::GuestCall request = wire::WriteFiles{.actor = actor};
  const auto call = cancellation->track(sandbox->call(request));
  const auto size = [](uint64_t count) { return wire::encode(count); };
  // A size of zero ends a file, and then the list of files.
  const std::string end = size(0);
  // If this stops early, the reply says why.
  for (const auto& [path, content] : *files) {
    const std::string start =
        concat(size(path.size()), path, content.empty() ? "" : size(content.size()));
    co_await call->write(wire::Stream::in, start);
    co_await call->write(wire::Stream::in, content);
    co_await call->write(wire::Stream::in, end);
  }
  co_await call->write(wire::Stream::in, end);
  call->send(wire::Kind::eof, wire::Stream::in);
  const Result<Exit> exit = co_await follow(call, nullptr);
  co_return check_file_call(exit);
}

Task<Result<>> read_sandbox_file(SandboxFile file, std::function<bool(std::string_view)> take) {
  CARREL_CO_CHECK(file.cancellation->check());
  const auto call = file.cancellation->track(file.sandbox->call(wire::ReadFile{file.path}));
  for (;;) {
    CARREL_CO_TRY(const wire::Frame frame, co_await call->next());
    if (frame.kind == wire::Kind::result)
      co_return check_file_call(wire::decode<Exit>(frame.payload));
    if (frame.kind == wire::Kind::data && !take(frame.payload)) co_return Result<>();
  }
}

Task<Result<>> write_sandbox_file(SandboxFile file, std::string content) {
  const Mutex::Lock lock = co_await file.sandbox->edits().lock();
  co_return co_await write_unlocked(file, std::move(content));
}

Task<Result<size_t>> edit_sandbox_file(SandboxFile file, Edit edit) {
  const Mutex::Lock lock = co_await file.sandbox->edits().lock();
  std::string content;
  const auto take = [&content](std::string_view bytes) {
    content += bytes;
    return content.size() <= kLargestEditedFile;
  };
  CARREL_CO_CHECK(co_await read_sandbox_file(file, take));
  if (content.size() > kLargestEditedFile) {
    co_return fail(
        Code::too_large,
        concat(quote(file.path), " is over the limit of ", format_size(kLargestEditedFile)),
        "use bash, with sed or a script");
  }
  CARREL_CO_TRY(Edited edited,
                replace_text(content, std::move(edit.old_text), std::move(edit.new_text),
                             edit.replace_all, kLargestEditedFile));
  CARREL_CO_CHECK(co_await write_unlocked(file, std::move(edited.content)));
  co_return edited.replacements;
}

}  // namespace carrel
