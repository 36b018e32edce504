#pragma once

#include "protocol/codec.h"
#include "protocol/daemon_calls.h"
#include "protocol/session.h"

namespace carrel::cli {

// The one call that a CLI process makes to the daemon. Exiting cancels the call.
class Call {
 public:
  // Starts the daemon if none is running. `attached` can be passed only to the local daemon, not to
  // a remote server.
  static Result<Call> open(const wire::DaemonRequest& request, Fd attached = {});
  static Result<Call> open(Fd socket, const wire::DaemonRequest& request, Fd attached = {});

  // For a caller that polls: flush(), wait for socket(), receive(), and then take() until it is
  // empty.
  int socket() const { return socket_.get(); }
  // Writes what the socket will take, and returns the poll events to wait for.
  Result<short> flush();
  Result<> receive();
  // Returns the next frame if one has arrived. A `failure` frame from the daemon is returned as an
  // error.
  Result<std::optional<wire::Frame>> take();

  // Flushes, blocks until the socket is ready, and receives.
  Result<> wait();
  Result<wire::Frame> next();

  size_t room() const { return session_.room(channel_, wire::Stream::in); }
  void send_input(std::string_view bytes) { session_.send_data(channel_, wire::Stream::in, bytes); }
  void send(wire::Kind kind, std::string payload = {});
  void consumed(const wire::Frame& frame);
  void ping() { session_.ping(); }

 private:
  Fd socket_;
  wire::Session session_{wire::Role::caller};
  uint32_t channel_ = 0;
  bool is_mcp_session_ = false;
  bool closed_ = false;
};

// Makes a call that answers with an encoded value on its stream `out`.
template <class Answer>
Result<Answer> ask_daemon(wire::DaemonCall question) {
  CARREL_TRY(Call call, Call::open({std::move(question)}));
  std::string bytes;
  for (;;) {
    CARREL_TRY(const wire::Frame frame, call.next());
    if (frame.kind == wire::Kind::result) return wire::decode<Answer>(bytes);
    if (frame.kind != wire::Kind::data) continue;
    bytes += frame.payload;
    call.consumed(frame);
  }
}

}  // namespace carrel::cli
