#pragma once

#include "lib/net/socket.h"
#include "sandbox/sandbox_handle.h"

namespace carrel {

// A call in a guest that the daemon reads and writes as a socket. Destroying it cancels the call.
class Transfer {
 public:
  // `cancellation` also cancels the call.
  static Result<Transfer> start(std::shared_ptr<SandboxHandle> sandbox, wire::GuestCall request,
                                Cancellation& cancellation);
  // Connects to a port in the sandbox. On return, stream() carries that connection's bytes.
  static Task<Result<Transfer>> to_port(std::shared_ptr<SandboxHandle> sandbox, uint16_t port,
                                        Cancellation* cancellation);

  Transfer(Transfer&&) = default;
  Transfer& operator=(Transfer&&) = delete;
  ~Transfer();

  const std::shared_ptr<net::Socket>& stream() const;
  // Waits for the guest's reply.
  Task<Result<>> outcome() const;
  // Returns the guest's reason for a stream that ended too soon.
  Task<std::unexpected<Error>> failure() const;

 private:
  struct State;
  explicit Transfer(std::shared_ptr<State> state) : state_(std::move(state)) {}
  static Task<> run(std::shared_ptr<State> state, std::shared_ptr<SandboxHandle> sandbox,
                    wire::GuestCall request, Fd socket);

  std::shared_ptr<State> state_;
};

}  // namespace carrel
