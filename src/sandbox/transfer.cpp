#include "sandbox/transfer.h"

namespace carrel {

struct Transfer::State {
  State(Loop& loop, Fd socket)
      : stream(std::make_shared<net::Socket>(loop, std::move(socket))), changed(loop) {}

  void cancel() {
    stream->close();
    cancellation.cancel();
  }

  std::shared_ptr<net::Socket> stream;
  Cancellation cancellation;
  Event changed;
  std::optional<Result<>> outcome;
};

Result<Transfer> Transfer::start(std::shared_ptr<SandboxHandle> sandbox, wire::GuestCall request,
                                 Cancellation& cancellation) {
  CARREL_CHECK(cancellation.check());
  CARREL_TRY(SocketPair pair, make_bulk_socket_pair());
  Loop& loop = sandbox->loop();
  const auto state = std::make_shared<State>(loop, std::move(pair.ours));
  cancellation.when_cancelled([weak = std::weak_ptr(state)] {
    if (const auto same = weak.lock()) same->cancel();
  });
  loop.spawn(run(state, std::move(sandbox), std::move(request), std::move(pair.theirs)));
  return Transfer(state);
}

Task<> Transfer::run(std::shared_ptr<State> state, std::shared_ptr<SandboxHandle> sandbox,
                     wire::GuestCall request, Fd socket) {
  state->outcome =
      co_await sandbox->call_through(std::move(request), std::move(socket), &state->cancellation);
  state->changed.notify();
}

Task<Result<Transfer>> Transfer::to_port(std::shared_ptr<SandboxHandle> sandbox, uint16_t port,
                                         Cancellation* cancellation) {
  CARREL_CO_TRY(Transfer transfer,
                start(std::move(sandbox), wire::ConnectPort{port}, *cancellation));
  const bool connected = co_await transfer.stream()->fill_to(1);
  if (!connected) co_return co_await transfer.failure();
  transfer.stream()->consume(1);
  co_return transfer;
}

Transfer::~Transfer() {
  if (state_) state_->cancel();
}

const std::shared_ptr<net::Socket>& Transfer::stream() const { return state_->stream; }

Task<Result<>> Transfer::outcome() const {
  while (!state_->outcome) co_await state_->changed.wait();
  co_return *state_->outcome;
}

Task<std::unexpected<Error>> Transfer::failure() const {
  const Result<> reply = co_await outcome();
  co_return reply ? fail(Code::protocol_error, "the sandbox ended a transfer early", "try again")
                  : std::unexpected(reply.error());
}

}  // namespace carrel
