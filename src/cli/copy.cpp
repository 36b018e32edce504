#include "cli/copy.h"

#include "base/files.h"
#include "base/text.h"
#include "cli/call.h"
#include "cli/relay.h"
#include "cli/target.h"
#include "cli/terminal.h"
#include "wire/tree.h"

namespace carrel::cli {
namespace {

using wire::Kind;

struct Inside {
  std::string conversation;
  std::string path;
};

// ID:/path, where the id may be a URL. A local path with ":/" in it can be written with a leading
// "./".
std::optional<Inside> parse_inside(const std::string& operand) {
  const size_t colon = operand.rfind(":/");
  if (colon == std::string::npos || operand.starts_with('/') || operand.starts_with("./") ||
      operand.starts_with("../")) {
    return std::nullopt;
  }
  return Inside{operand.substr(0, colon), operand.substr(colon + 1)};
}

Result<> await_reply(Call& call) {
  for (;;) {
    CARREL_TRY(const wire::Frame frame, call.next());
    if (frame.kind == Kind::result) return {};
  }
}

Result<> copy_in(const std::string& source, const Target& target, const std::string& destination) {
  // Checked first, so that a mistyped source makes no conversation.
  if (::access(source.c_str(), R_OK) != 0) return fail_errno("read", source);
  std::optional<Call> call;
  std::optional<Error> refused;
  const auto send = [&](std::string_view bytes) -> Result<> {
    while (!bytes.empty()) {
      if (!call) {
        CARREL_TRY(call,
                   Call::open(wire::CopyInCall{target, destination, wire::tree_name(source)}));
      }
      const size_t count = std::min(call->room(), bytes.size());
      if (count == 0) CARREL_CHECK(call->next());
      call->send_input(bytes.substr(0, count));
      bytes.remove_prefix(count);
      CARREL_CHECK(call->flush());
    }
    return {};
  };
  const Result<> packed = wire::pack_tree(source, [&](std::string_view bytes) {
    Result<> sent = send(bytes);
    if (!sent) refused = sent.error();
    return sent;
  });
  if (refused || !call) return packed;
  call->send(Kind::eof);
  const Result<> unpacked = await_reply(*call);
  // A stream that we cut short fails there too, but ours is the cause.
  return !packed && (unpacked || unpacked.error().code == Code::io_error) ? packed : unpacked;
}

Result<> copy_out(const Target& target, const std::string& source, const std::string& destination) {
  CARREL_TRY(Call call, Call::open(wire::CopyOutCall{target, source}));
  const Interruptible scope;
  wire::Frame frame;
  return wire::unpack_tree(destination, wire::tree_name(source), [&]() -> Result<std::string_view> {
    do {
      if (frame.kind == Kind::result) return std::string_view();
      call.consumed(frame);
      CARREL_CHECK(call.flush());
      CARREL_TRY(frame, call.next());
    } while (frame.kind != Kind::data);
    return frame.payload;
  });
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
  CARREL_TRY(Target target, choose_target(options, inside->conversation));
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
