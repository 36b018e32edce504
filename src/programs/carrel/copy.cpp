#include "programs/carrel/copy.h"

#include <sys/socket.h>

#include <poll.h>
#include "lib/base/bulk.h"
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "programs/carrel/call.h"
#include "programs/carrel/connection.h"
#include "programs/carrel/project.h"
#include "programs/carrel/target.h"
#include "programs/carrel/terminal.h"
#include "protocol/tree.h"

namespace carrel::cli {
namespace {

using wire::Kind;

struct Inside {
  std::string conversation;
  std::string path;
};

// Parses ID:/path, where the id may be a URL. Returns nullopt for a local path. A local path that
// contains ":/" can be written with a leading "./".
std::optional<Inside> parse_inside(const std::string& operand) {
  const size_t colon = operand.rfind(":/");
  if (colon == std::string::npos || operand.starts_with('/') || operand.starts_with("./") ||
      operand.starts_with("../")) {
    return std::nullopt;
  }
  return Inside{operand.substr(0, colon), operand.substr(colon + 1)};
}

// The call that carries a copied tree. With the local daemon, the bytes go through a socket whose
// other end the sandbox holds. With a remote server, they go in data frames.
class CopyStream {
 public:
  static Result<CopyStream> open(wire::DaemonCall request) {
    CopyStream stream;
    SocketPair pair;
    if (!uses_server()) {
      CARREL_TRY(pair, make_bulk_socket_pair());
    }
    CARREL_TRY(stream.call_, Call::open({std::move(request)}, std::move(pair.theirs)));
    stream.socket_ = std::move(pair.ours);
    while (stream.socket_) {
      CARREL_TRY(const wire::Frame frame, stream.call_.next());
      if (frame.kind == Kind::eof) break;
    }
    return stream;
  }

  int socket() const { return socket_.get(); }

  Result<> send(std::string_view bytes) {
    if (socket_ && write_fully(socket(), bytes) != 0) return refusal();
    while (!socket_ && !bytes.empty()) {
      const size_t count = std::min(call_.room(), bytes.size());
      if (count == 0) CARREL_CHECK(call_.next());
      call_.send_input(bytes.substr(0, count));
      bytes.remove_prefix(count);
      CARREL_CHECK(call_.flush());
    }
    return {};
  }

  // Returns the next bytes. The end of the stream (an empty view) is returned only after the
  // sandbox has reported success.
  Result<std::string_view> receive() {
    if (socket_) {
      frame_.payload.resize(wire::kLargestData);
      const size_t count =
          read_some(socket(), frame_.payload.data(), frame_.payload.size()).value_or(0);
      if (count == 0) CARREL_CHECK(await_reply());
      return std::string_view(frame_.payload.data(), count);
    }
    do {
      if (frame_.kind == Kind::result) return std::string_view();
      call_.consumed(frame_);
      CARREL_CHECK(call_.flush());
      CARREL_TRY(frame_, call_.next());
    } while (frame_.kind != Kind::data);
    return frame_.payload;
  }

  Result<> finish_sending() {
    ::shutdown(socket(), SHUT_WR);
    call_.send(Kind::eof);
    return await_reply();
  }

 private:
  Result<> await_reply() {
    while (!answered_) {
      CARREL_TRY(const wire::Frame frame, call_.next());
      answered_ = frame.kind == Kind::result;
    }
    return {};
  }

  Result<> refusal() {
    CARREL_CHECK(await_reply());
    return fail(Code::protocol_error, "the sandbox ended the copy early", "copy again");
  }

  Call call_;
  Fd socket_;
  wire::Frame frame_;
  bool answered_ = false;
};

Result<> copy_in(const std::string& source, const Target& target, const std::string& destination) {
  if (::access(source.c_str(), R_OK) != 0) return fail_errno("read", source);
  // The call is opened only when the first bytes are ready, so that a source that cannot be copied
  // creates no conversation.
  std::optional<CopyStream> stream;
  bool refused = false;
  const auto send = [&](std::string_view bytes) -> Result<> {
    if (bytes.empty()) return {};
    refused = true;
    if (!stream) {
      CARREL_TRY(stream,
                 CopyStream::open(wire::CopyInCall{target, destination, wire::tree_name(source)}));
    }
    CARREL_CHECK(stream->send(bytes));
    refused = false;
    return {};
  };
  const auto bypass = [&](int file, uint64_t size, std::string_view path) -> Result<uint64_t> {
    if (stream->socket() < 0) return 0;
    const Result<uint64_t> sent = send_from_file(file, stream->socket(), size, path);
    // If the sandbox has closed its end, one more write fails and fetches the sandbox's reason.
    pollfd state{.fd = stream->socket(), .events = POLLRDHUP, .revents = 0};
    if (!sent && ::poll(&state, 1, 0) > 0) CARREL_CHECK(send("?"));
    return sent;
  };
  const Result<> packed = wire::pack_tree(source, send, bypass);
  if (refused || !stream) return packed;
  const Result<> unpacked = stream->finish_sending();
  // If packing failed, the sandbox also fails on the truncated stream. Report our error then,
  // because it is the cause.
  return !packed && (unpacked || unpacked.error().code == Code::io_error) ? packed : unpacked;
}

Result<> copy_out(const Target& target, const std::string& source, const std::string& destination) {
  CARREL_TRY(CopyStream stream, CopyStream::open(wire::CopyOutCall{target, source}));
  const Interruptible scope(stream.socket());
  const auto bypass = [&](int file, uint64_t size, std::string_view path) -> Result<uint64_t> {
    return stream.socket() < 0 ? 0 : receive_into_file(stream.socket(), file, size, path);
  };
  return wire::unpack_tree(
      destination, wire::tree_name(source), [&] { return stream.receive(); }, bypass);
}

}  // namespace

Result<Job> prepare_copy(const Options& options) {
  const std::string& from = options.operands[0];
  const std::string& to = options.operands[1];
  const std::optional<Inside> source = parse_inside(from);
  const std::optional<Inside> inside = source ? source : parse_inside(to);
  if (!inside || (source && parse_inside(to))) {
    return fail(Code::invalid_request, "exactly one side of a copy must be ID:/path",
                "for example: carrel cp notes.txt demo:/workspace/ (the path starts with a slash)");
  }
  if (from == "-" || to == "-") {
    return fail(Code::invalid_request, "cp does not use standard input or output",
                "use `carrel exec -c ID -- cat FILE`, or write ./- for a file of that name");
  }
  CARREL_CHECK(check_path(from));
  CARREL_CHECK(check_path(to));
  CARREL_TRY(Target target, choose_target(options, conversation_named(inside->conversation)));
  return [=, outwards = source.has_value(), path = inside->path,
          json = options.json]() -> Result<int> {
    CARREL_CHECK(outwards ? copy_out(target, path, to) : copy_in(from, target, path));
    if (json) {
      CARREL_CHECK(print(concat(R"({"source":)", json_string(from), R"(,"destination":)",
                                json_string(to), "}\n")));
    }
    return 0;
  };
}

}  // namespace carrel::cli
