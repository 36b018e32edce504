#include "frontends/e2b/watcher.h"

namespace carrel::frontends::e2b {

struct Watcher::State {
  std::shared_ptr<Channel> call;
  std::shared_ptr<Event> changed;
  wire::RecordReader<wire::FileChange> reader;
  std::vector<wire::FileChange> changes;
  size_t held_bytes = 0;
  bool is_armed = false;
  std::optional<Error> failure;

  Result<> take(const wire::Frame& frame) {
    if (frame.kind == wire::Kind::result) {
      return fail(Code::io_error, "the watcher was ended from inside the sandbox",
                  "watch the folder again");
    }
    if (frame.kind != wire::Kind::data) return {};
    CARREL_TRY(std::vector<wire::FileChange> more, reader.feed(frame.payload));
    held_bytes += frame.payload.size();
    for (wire::FileChange& each : more) {
      if (std::exchange(is_armed, true)) changes.push_back(std::move(each));
    }
    return {};
  }
};

Watcher::Watcher(SandboxHandle& sandbox, const wire::WatchFolder& request)
    : state_(
          std::make_shared<State>(sandbox.call(request), std::make_shared<Event>(sandbox.loop()))) {
  state_->call->when_over([changed = state_->changed] { changed->notify(); });
  sandbox.loop().spawn(follow(state_));
}

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
Watcher::~Watcher() { state_->call->close(); }

Task<> Watcher::follow(std::shared_ptr<State> state) {
  while (!state->failure) {
    while (state->held_bytes >= 4 * wire::kLargestData && !state->call->over())
      co_await state->changed->wait();
    const Result<wire::Frame> frame = co_await state->call->next();
    const Result<> taken = frame ? state->take(*frame) : std::unexpected(frame.error());
    if (!taken) state->failure = taken.error();
    state->changed->notify();
  }
  state->call->close();
}

bool Watcher::is_armed() const { return state_->is_armed; }
const std::optional<Error>& Watcher::failure() const { return state_->failure; }
const std::shared_ptr<Event>& Watcher::changed() const { return state_->changed; }

Result<std::vector<wire::FileChange>> Watcher::take() {
  if (state_->changes.empty() && state_->failure) return std::unexpected(*state_->failure);
  if (std::exchange(state_->held_bytes, 0) > 0) state_->changed->notify();
  return std::exchange(state_->changes, {});
}

}  // namespace carrel::frontends::e2b
