#include "frontends/http/route.h"
#include "lib/base/text.h"
#include "services/conversations/notice_inbox.h"
#include "services/views/views.h"

namespace carrel::frontends::http {
namespace {

using Type = Parameter::Type;

constexpr uint16_t kNormalClosure = 1000;
constexpr uint16_t kFailure = 1011;

constexpr Parameter kRows{"rows", Type::integer, false, "Default 24.", 1, 1000};
constexpr Parameter kColumns{"columns", Type::integer, false, "Default 80.", 1, 1000};
constexpr auto kQuery = std::to_array<Parameter>({
    kRows,
    kColumns,
    {"command", Type::string, false, "A script to run in place of an interactive shell."},
    {"cwd", Type::string, false, "The working directory. Default: the image's, or /workspace."},
    {"user", Type::string, false, "`user` (the default), or `root` of the sandbox."},
});
constexpr auto kMessageFields = std::to_array<Parameter>({
    {"type", Type::string, true, "`resize` or `input`."},
    kRows,
    kColumns,
    {"data", Type::string, false, "What was typed."},
});

TerminalSize size_in(const Arguments& arguments) {
  const TerminalSize usual;
  return {static_cast<uint16_t>(arguments.number("rows", usual.rows)),
          static_cast<uint16_t>(arguments.number("columns", usual.columns))};
}

Result<Arguments> read_control(std::string_view text) {
  Result<json::value> parsed = parse_json(text, "a text message");
  if (!parsed) parsed.error().hint = "send keys in binary messages, and only JSON in text ones";
  CARREL_CHECK(parsed);
  CARREL_TRY(Arguments control,
             Arguments::check("a text message", kMessageFields, std::move(*parsed)));
  if (control.text("type") == "resize" || control.text("type") == "input") return control;
  return fail(Code::invalid_request,
              concat("there is no message type ", quote(control.text("type"))),
              "use resize or input");
}

Task<> send_message(net::WebSocket* client, std::string_view type, json::object message) {
  message["type"] = type;
  const std::string text = json_text(message);
  co_await client->send(true, text);
}

Task<> send_error(net::WebSocket* client, const Error& error) {
  return send_message(client, "error", json::parse(error_json(error)).as_object());
}

Task<> take_input(net::WebSocket* client, Channel* shell) {
  for (;;) {
    auto message = co_await client->receive();
    if (!message) break;
    if (message->is_text) {
      const Result<Arguments> control = read_control(message->bytes);
      if (!control) {
        co_await send_error(client, control.error());
        continue;
      }
      if (control->text("type") == "resize")
        shell->send(wire::Kind::resize, wire::Stream::in, wire::encode(size_in(*control)));
      message->bytes = control->text("data");
    }
    co_await shell->write(wire::Stream::in, message->bytes);
  }
  shell->close();
}

Task<> show_output(net::WebSocket* client, const wire::Frame* frame) {
  co_await client->send(false, frame->payload);
}

Handled terminal(Exchange* x) {
  CARREL_CO_CHECK(x->response.check_upgrade());
  Command command = shell_command(x->query.optional_text("command"));
  command.directory = x->query.optional_text("cwd").value_or(command.directory);
  CARREL_CO_CHECK(check_path(command.directory));
  CARREL_CO_TRY(command.user, parse_user(x->query.optional_text("user").value_or("user")));
  command.terminal = size_in(x->query);
  command.has_input = true;
  CARREL_CO_CHECK(check_command(command));
  CARREL_CO_TRY(const Budgets::Lease room, co_await x->services().budgets.room_for_bytes(
                                               x->request.payer(), net::kLargestWebSocketMessage));
  CARREL_CO_TRY(auto sandbox, co_await x->acquire_sandbox());
  CARREL_CO_CHECK(x->cancellation.check());
  x->is_lasting = true;
  CARREL_CO_TRY(const auto client, co_await x->response.upgrade());

  const NoticeInbox inbox = x->inbox();
  const std::vector<Notice> notices = co_await pending_notices(inbox, Audience::user);
  for (const Notice& notice : notices)
    co_await send_message(client.get(), "notice", notice_json(notice));
  const auto shell = x->cancellation.track(sandbox->execute(command, false));
  const SideTask input(x->services().loop, take_input(client.get(), shell.get()));
  const auto on_output = [&client](wire::Frame& frame) {
    return show_output(client.get(), &frame);
  };
  const Result<Exit> exit = co_await follow(shell, on_output);
  shell->close();

  const int64_t generation = std::exchange(sandbox, nullptr)->generation();
  if (exit) {
    CommandOutput output(kBufferedOutput);
    output.err.append(not_executed_line(*exit));
    co_await send_message(client.get(), "result", result_json(*exit, output, generation));
  } else {
    const Error error = x->interruption().value_or(exit.error());
    co_await send_error(client.get(), error);
  }
  x->socket()->limit_waits(std::nullopt, Clock::now() + std::chrono::seconds(5));
  co_await client->close(exit ? kNormalClosure : kFailure);
  co_await input.join();
  co_return Result<>();
}

}  // namespace

std::vector<Route> terminal_routes() {
  return {{.method = "GET",
           .path = "/v1/conversations/{id}/terminal",
           .operation = "terminal",
           .summary =
               "Open a terminal over a WebSocket. Binary messages are its bytes. Text messages are "
               "JSON: `resize` and "
               "`input` from the client, and `notice`, `result` and `error` from the server.",
           .needs = Needs::shell,
           .query = kQuery,
           .statuses = "101",
           .handle = terminal}};
}

}  // namespace carrel::frontends::http
