#include "programs/carrel/call.h"

#include <poll.h>

#include "lib/base/text.h"
#include "programs/carrel/connection.h"
#include "programs/carrel/terminal.h"
#include "protocol/codec.h"
#include "protocol/transport.h"

namespace carrel::cli {

Result<Call> Call::open(const wire::DaemonRequest& request, Fd attached) {
  CARREL_TRY(Fd socket, connect_to_daemon());
  return open(std::move(socket), request, std::move(attached));
}

Result<Call> Call::open(Fd socket, const wire::DaemonRequest& request, Fd attached) {
  const std::string encoded = wire::encode(request);
  // Most requests get only half the limit, because a command's request grows on its way to the
  // guest.
  const bool is_for_tool = std::holds_alternative<wire::ToolsCall>(request.call);
  if (encoded.size() > wire::kLargestRequest / (is_for_tool ? 1 : 2)) {
    return fail(Code::too_large, "the arguments are over the limit of 4 MiB",
                "pass them on standard input or in a file");
  }
  Call call;
  call.socket_ = std::move(socket);
  call.is_mcp_session_ = std::holds_alternative<wire::McpCall>(request.call);
  call.channel_ = call.session_.open(encoded, std::move(attached));
  return call;
}

Result<short> Call::flush() {
  CARREL_CHECK(wire::flush(socket_.get(), session_));
  return session_.backlog() > 0 ? POLLIN | POLLOUT : POLLIN;
}

Result<> Call::receive() {
  CARREL_TRY(const bool open, wire::receive(socket_.get(), session_));
  closed_ = !open;
  return {};
}

Result<std::optional<wire::Frame>> Call::take() {
  auto frame = session_.next();
  if (!frame && frame.error().code == Code::version_mismatch) {
    if (uses_server()) {
      return fail(Code::version_mismatch, concat("the server is ", frame.error().message),
                  "nothing was run; install the server's version here, or use the HTTP API");
    }
    return fail(Code::version_mismatch, concat("the running daemon is ", frame.error().message),
                "nothing was run; `carrel stop` ends it, keeping all files, and the next command "
                "starts this version");
  }
  if (!frame) return frame;
  // Frames are handled in order, and a failed write of output ends this process, so all output
  // before this frame has been written.
  if (frame->has_value() && (*frame)->kind == wire::Kind::tell) {
    send(wire::Kind::told, wire::encode(write_own_lines((*frame)->payload)));
    return take();
  }
  if (frame->has_value() && (*frame)->kind == wire::Kind::failure) {
    CARREL_TRY(Error error, wire::decode<Error>((*frame)->payload));
    return std::unexpected(std::move(error));
  }
  // A session is not itself a call. Its client knows which of its own calls got no answer.
  if (!frame->has_value() && closed_ && is_mcp_session_) {
    return fail(Code::daemon_unavailable,
                concat(uses_server() ? "the connection to the server ended" : "the daemon stopped",
                       ", which ends this MCP session"),
                "have the client start `carrel mcp` again; conversations keep their files");
  }
  if (!frame->has_value() && closed_) {
    return fail(Code::sandbox_lost,
                uses_server() ? "the connection to the server ended during the call"
                              : "the daemon stopped during the call",
                "the call may have run in part; conversations keep their files");
  }
  return frame;
}

Result<> Call::wait() {
  CARREL_CHECK(check_interruption());
  CARREL_TRY(const short events, flush());
  pollfd watched{.fd = socket_.get(), .events = events, .revents = 0};
  if (::poll(&watched, 1, -1) < 0 && errno != EINTR) return fail_errno("wait for the daemon");
  return receive();
}

Result<wire::Frame> Call::next() {
  for (;;) {
    CARREL_TRY(std::optional<wire::Frame> frame, take());
    if (frame) return std::move(*frame);
    CARREL_CHECK(wait());
  }
}

void Call::send(wire::Kind kind, std::string payload) {
  session_.send({.kind = kind, .channel = channel_, .payload = std::move(payload)});
}

void Call::consumed(const wire::Frame& frame) {
  session_.consumed(channel_, frame.stream, frame.payload.size());
}

}  // namespace carrel::cli
