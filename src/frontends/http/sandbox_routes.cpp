// Routes for commands and files. Each reports the user's pending notices without acknowledging
// them.
#include "frontends/http/download.h"
#include "frontends/http/route.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "sandbox/script.h"
#include "sandbox/transfer.h"
#include "services/conversations/notice_inbox.h"
#include "services/views/views.h"

namespace carrel::frontends::http {
namespace {

using Type = Parameter::Type;
using wire::Stream;

Task<std::vector<Notice>> user_notices(const Exchange* x) {
  return pending_notices(x->inbox(), Audience::user);
}

constexpr auto kExecFields = std::to_array<Parameter>({
    {"command", Type::string, false,
     "A script for bash, or for sh if the image has no bash. Give this or argv."},
    {"argv", Type::string_list, false, "A program and its arguments, run without a shell."},
    {"stdin", Type::string, false, "The whole standard input. Default: none."},
    {"cwd", Type::string, false,
     "The working directory. Default: the image's, or /workspace, where a relative one also "
     "starts."},
    {"env", Type::string_map, false, "Variables to set."},
    {"user", Type::string, false, "`user` (the default), or `root` of the sandbox."},
    {"timeout_ms", Type::integer, false,
     "Ends the command and all that it started. Default: no limit.", 1},
    {"encoding", Type::string, false,
     "`utf8` (the default), or `base64` for exact bytes in stdin, stdout and stderr."},
});

struct Execution {
  Script script;
  Command command;
  std::string input;
  bool base64 = false;
};

Result<Execution> read_execution(const Arguments& body) {
  if (body.has("command") == body.has("argv")) {
    return fail(Code::invalid_request, "the body needs exactly one of 'command' and 'argv'",
                R"(for example: {"command": "ls -l"}, or {"argv": ["ls", "-l"]})");
  }
  const std::string encoding = body.optional_text("encoding").value_or("utf8");
  if (encoding != "utf8" && encoding != "utf-8" && encoding != "base64") {
    return fail(Code::invalid_request, concat("there is no encoding ", quote(encoding)),
                "use utf8 or base64");
  }
  Execution execution{.script = Script(body.text("command")),
                      .input = body.text("stdin"),
                      .base64 = encoding == "base64"};
  if (execution.base64) {
    auto decoded = from_base64(execution.input);
    if (!decoded)
      return fail(Code::invalid_request, "'stdin' is not base64",
                  "with that encoding, the input is encoded too");
    execution.input = std::move(*decoded);
  }
  Command& command = execution.command;
  if (body.has("command")) command = execution.script.command();
  if (body.has("argv")) command.argv = body.list("argv");
  command.directory = body.optional_text("cwd").value_or(command.directory);
  CARREL_TRY(command.user, parse_user(body.optional_text("user").value_or("user")));
  for (const auto& [name, value] : body.pairs("env")) {
    CARREL_CHECK(check_variable(name, value));
    command.variables.push_back(concat(name, "=", value));
  }
  command.timeout_ms = body.number("timeout_ms", 0);
  command.has_input = !execution.input.empty();
  CARREL_CHECK(check_command(command));
  return execution;
}

// `room` is the input's share of the daemon's memory, which the command's output may need next.
Task<> send_input(std::shared_ptr<Channel> call, std::string input, Budgets::Lease room) {
  room.shrink_to(input.size());
  co_await call->write(Stream::in, input);
  call->send(wire::Kind::eof, Stream::in);
}

// Takes a command's output, for a stream of events or for the result.
class Output {
 public:
  Output(Exchange& exchange, bool base64) : exchange_(exchange), base64_(base64) {}

  Task<> take(Stream stream, std::string_view bytes, bool is_last = false) {
    // Each byte costs the event loop about this much, on its way in and in the response.
    constexpr auto kWorkOfByte = std::chrono::nanoseconds(5);
    co_await exchange_.services().budgets.pace_tenant(exchange_.who()->scope.tenant,
                                                      kWorkOfByte * std::ssize(bytes));
    std::string& held = held_[stream == Stream::err ? 1 : 0];
    if (!exchange_.response.sends_events()) {
      taken_ += bytes.size();
      if (taken_ > 2 * wire::kLargestData && room_.amount() == 0 && !is_last) co_await make_room();
      text_.of(stream).append(bytes);
      // Base64 output cannot mark a gap in the middle, so only its first bytes are kept.
      if (base64_) held += bytes.substr(0, kBufferedOutput - held.size());
      co_return;
    }
    held += bytes;
    const size_t ready = held.size() - (base64_ || is_last ? 0 : unfinished_character(held));
    if (ready == 0) co_return;
    const std::string_view piece = std::string_view(held).substr(0, ready);
    const std::string_view name = stream == Stream::err ? "stderr" : "stdout";
    json::object event;
    event["type"] = name;
    event["data"] = base64_ ? to_base64(piece) : to_utf8(piece);
    held.erase(0, ready);
    std::ignore = co_await exchange_.response.send_event(name, event);
  }

  Task<json::object> result(const Exit* exit, int64_t generation) {
    const std::string complaint = not_executed_line(*exit);
    co_await take(Stream::out, "", true);
    co_await take(Stream::err, complaint, true);
    json::object shown = result_json(*exit, std::exchange(text_, CommandOutput(0)), generation);
    if (base64_) {
      shown["stdout"] = to_base64(held_[0]);
      shown["stderr"] = to_base64(held_[1]);
    }
    co_return shown;
  }

 private:
  // The command has begun and cannot be refused, so its output waits for as long as it takes.
  Task<> make_room() {
    // Both streams, in the result and in the response.
    constexpr size_t kRoomForOutput = 5 * kBufferedOutput;
    const Budgets::Patience while_wanted = [this] { return !exchange_.cancellation.cancelled(); };
    auto room = co_await exchange_.services().budgets.room_for_bytes(exchange_.request.payer(),
                                                                     kRoomForOutput, while_wanted);
    if (room) room_ = std::move(*room);
  }

  Exchange& exchange_;
  size_t taken_ = 0;
  Budgets::Lease room_;
  bool base64_;
  CommandOutput text_{kBufferedOutput};
  std::array<std::string, 2> held_;
};

Handled exec(Exchange* x) {
  CARREL_CO_TRY(Execution execution, read_execution(std::exchange(x->body, {})));
  CARREL_CO_TRY(auto sandbox, co_await x->acquire_sandbox());
  CARREL_CO_CHECK(
      co_await execution.script.deliver(sandbox.get(), execution.command.user, &x->cancellation));
  // Read the notices now, so that they describe this sandbox, whatever happens to it while the
  // command runs.
  const std::vector<Notice> notices = co_await user_notices(x);
  if (x->wants_events()) CARREL_CO_CHECK(co_await x->response.begin_events());
  CARREL_CO_CHECK(x->cancellation.check());
  const auto call = x->cancellation.track(sandbox->execute(execution.command, false));
  Budgets::Lease room = x->request.take_room();
  if (execution.command.has_input)
    x->services().loop.spawn(send_input(call, std::move(execution.input), std::move(room)));
  room = {};
  execution.script = Script("");
  execution.command = {};
  Output output(*x, execution.base64);
  const auto on_output = [&output](wire::Frame& frame) {
    return output.take(frame.stream, frame.payload);
  };
  const Result<Exit> exit = co_await follow(call, on_output);
  std::ignore = co_await sandbox->settle();
  call->close();
  // A 404 on this route means that the conversation is missing, so a bad cwd must not give one.
  if (!exit && (exit.error().code == Code::not_found || exit.error().code == Code::forbidden)) {
    co_return fail(Code::invalid_request, exit.error().message, exit.error().hint);
  }
  CARREL_CO_CHECK(exit);
  json::object result =
      co_await output.result(&*exit, std::exchange(sandbox, nullptr)->generation());
  result["notices"] = notices_json(notices);
  if (!x->response.sends_events()) co_return co_await x->response.reply(result);
  result["type"] = "result";
  co_return co_await x->response.send_event("result", result);
}

constexpr Parameter kPath{"path", Type::string, true,
                          "A path in the sandbox. A relative one starts at /workspace."};
constexpr std::array kFileQuery{kPath};
constexpr std::array kRemoveQuery{
    kPath, Parameter{"recursive", Type::boolean, false, "Remove a folder with all that it holds."}};

// Adds the Carrel-Generation and Carrel-Notices headers. An error gets them too, because a file may
// be missing after a reset.
Task<Result<Transfer>> start_file_call(Exchange* x, wire::GuestCall request) {
  CARREL_CO_TRY(auto sandbox, co_await x->acquire_sandbox());
  const std::vector<Notice> notices = co_await user_notices(x);
  std::vector<std::string_view> reasons;
  reasons.reserve(notices.size());
  for (const Notice& notice : notices) reasons.push_back(reason_name(notice.reason));
  x->response.add_header("Carrel-Generation", concat(sandbox->generation()));
  if (!reasons.empty()) x->response.add_header("Carrel-Notices", join(reasons, ", "));
  co_return Transfer::start(std::move(sandbox), std::move(request), x->cancellation);
}

Handled read_file(Exchange* x) {
  CARREL_CO_TRY(const std::string path, sandbox_path(x->query.text("path")));
  const wire::GuestCall request = wire::ReadFile{path, true};
  CARREL_CO_TRY(const Transfer transfer, co_await start_file_call(x, request));
  co_return co_await reply_with_file(x, &transfer);
}

Handled write_file(Exchange* x) {
  CARREL_CO_TRY(const std::string path, sandbox_path(x->query.text("path")));
  if (!x->head().header("content-encoding").empty() || !x->head().header("content-range").empty() ||
      x->head().lists("content-type", "multipart/form-data")) {
    co_return fail(Code::invalid_request,
                   "an upload takes no form, Content-Encoding or Content-Range",
                   "send the whole file's own bytes");
  }
  const wire::GuestCall request = wire::WriteFile{path};
  CARREL_CO_TRY(const Transfer transfer, co_await start_file_call(x, request));
  net::Socket* stream = transfer.stream().get();
  const RequestReader::Framing pieces{.before = [](uint64_t size) { return wire::encode(size); }};
  const Result<uint64_t> size = co_await x->request.pass_body_to(stream, pieces);
  if (!size && stream->peer_has_closed()) co_return co_await transfer.failure();
  CARREL_CO_CHECK(size);
  const std::string end = wire::encode(uint64_t{0});
  co_await stream->write(end);
  CARREL_CO_CHECK(co_await transfer.outcome());
  json::object written;
  written["path"] = to_utf8(path);
  written["size"] = *size;
  co_return co_await x->response.reply(written);
}

Handled remove_file(Exchange* x) {
  CARREL_CO_TRY(const std::string path, sandbox_path(x->query.text("path")));
  const wire::GuestCall request = wire::RemoveFile{path, x->query.flag("recursive")};
  CARREL_CO_TRY(const Transfer transfer, co_await start_file_call(x, request));
  CARREL_CO_CHECK(co_await transfer.outcome());
  co_return co_await x->response.reply_empty();
}

}  // namespace

std::vector<Route> sandbox_routes() {
  constexpr std::string_view kFiles = "/v1/conversations/{id}/files";
  return {
      {.method = "POST",
       .path = "/v1/conversations/{id}/exec",
       .operation = "exec",
       .summary =
           "Run a command. With `Accept: text/event-stream`, its output comes as it is written.",
       .needs = Needs::shell,
       .fields = kExecFields,
       .gives = "Result",
       .streams = "CommandEvent",
       .handle = exec},
      {.method = "GET",
       .path = kFiles,
       .operation = "readFile",
       .summary = "Download a file.",
       .needs = Needs::shell,
       .query = kFileQuery,
       .gives = kBytesType,
       .handle = read_file},
      {.method = "PUT",
       .path = kFiles,
       .operation = "writeFile",
       .summary = "Upload a file, making its folders. A broken upload leaves the old file whole.",
       .needs = Needs::shell,
       .query = kFileQuery,
       .takes = kBytesType,
       .gives = "WrittenFile",
       .handle = write_file},
      {.method = "DELETE",
       .path = kFiles,
       .operation = "deleteFile",
       .summary = "Remove a file or a folder.",
       .needs = Needs::shell,
       .query = kRemoveQuery,
       .statuses = "204",
       .handle = remove_file},
  };
}

}  // namespace carrel::frontends::http
