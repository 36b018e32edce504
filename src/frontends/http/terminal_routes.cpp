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
    {"keep", Type::boolean, false, "The terminal is a job, and goes on when this connection ends."},
    {"job", Type::string, false, "Attach to this terminal, in place of starting one."},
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

// Where a client's keys and sizes go.
struct Keyboard {
  std::function<Task<bool>(std::string_view)> type;
  std::function<void(TerminalSize)> resize;
  std::function<void()> leave;
};

Task<> take_input(net::WebSocket* client, const Keyboard* keyboard) {
  for (;;) {
    auto message = co_await client->receive();
    if (!message) break;
    if (message->is_text) {
      const Result<Arguments> control = read_control(message->bytes);
      if (!control) {
        co_await send_error(client, control.error());
        continue;
      }
      if (control->text("type") == "resize") keyboard->resize(size_in(*control));
      message->bytes = control->text("data");
    }
    co_await keyboard->type(message->bytes);
  }
  keyboard->leave();
}

Task<> show_output(net::WebSocket* client, const wire::Frame* frame) {
  co_await client->send(false, frame->payload);
}

Result<Command> command_in(const Arguments& query) {
  Command command = shell_command(query.optional_text("command"));
  command.directory = query.optional_text("cwd").value_or(command.directory);
  CARREL_CHECK(check_path(command.directory));
  CARREL_TRY(command.user, parse_user(query.optional_text("user").value_or("user")));
  command.terminal = size_in(query);
  command.has_input = true;
  CARREL_CHECK(check_command(command));
  return command;
}

Task<> send_notices(const Exchange* x, net::WebSocket* client) {
  const NoticeInbox inbox = x->inbox();
  const std::vector<Notice> notices = co_await pending_notices(inbox, Audience::user);
  for (const Notice& notice : notices) co_await send_message(client, "notice", notice_json(notice));
}

Task<> close_socket(const Exchange* x, net::WebSocket* client, uint16_t code) {
  x->socket()->limit_waits(std::nullopt, Clock::now() + std::chrono::seconds(5));
  co_await client->close(code);
}

Task<> close_with_error(const Exchange* x, net::WebSocket* client, Error error) {
  co_await send_error(client, x->interruption().value_or(error));
  co_await close_socket(x, client, kFailure);
}

Task<> close_with_exit(const Exchange* x, net::WebSocket* client, Result<Exit> exit,
                       int64_t generation) {
  if (!exit) co_return co_await close_with_error(x, client, exit.error());
  CommandOutput output(kBufferedOutput);
  output.err.append(not_executed_line(*exit));
  co_await send_message(client, "result", result_json(*exit, output, generation));
  co_await close_socket(x, client, kNormalClosure);
}

// The shell ends with the connection.
Handled run_terminal(Exchange* x, const Command* command) {
  CARREL_CO_TRY(auto sandbox, co_await x->acquire_sandbox());
  CARREL_CO_CHECK(x->cancellation.check());
  x->is_lasting = true;
  CARREL_CO_TRY(const auto client, co_await x->response.upgrade());
  co_await send_notices(x, client.get());
  const auto shell = x->cancellation.track(sandbox->execute(*command, false));
  const Keyboard keyboard{
      [&shell](std::string_view keys) { return shell->write(wire::Stream::in, keys); },
      [&shell](TerminalSize size) {
        shell->send(wire::Kind::resize, wire::Stream::in, wire::encode(size));
      },
      [&shell] { shell->close(); }};
  const SideTask input(x->services().loop, take_input(client.get(), &keyboard));
  const auto on_output = [&client](wire::Frame& frame) {
    return show_output(client.get(), &frame);
  };
  const Result<Exit> exit = co_await follow(shell, on_output);
  shell->close();
  const int64_t generation = std::exchange(sandbox, nullptr)->generation();
  co_await close_with_exit(x, client.get(), exit, generation);
  co_await input.join();
  co_return Result<>();
}

using RunningJob = std::shared_ptr<jobs::Jobs::Running>;

Task<Result<RunningJob>> find_or_start_job(const Exchange* x, const Command* command) {
  jobs::Jobs& all = x->services().jobs;
  if (!x->query.has("job")) {
    CARREL_CO_TRY(auto sandbox, co_await x->acquire_sandbox());
    CARREL_CO_CHECK(x->cancellation.check());
    const jobs::Jobs::TerminalStart start{*command, x->query.has("command") ? "" : "shell"};
    co_return co_await all.open_terminal(std::move(sandbox), start);
  }
  CARREL_CO_TRY(const std::vector<RunningJob> terminals, co_await all.terminals(x->who(), x->id()));
  for (const RunningJob& each : terminals) {
    if (each->job.id == x->query.text("job")) co_return each;
  }
  co_return fail(Code::not_found,
                 concat("there is no running terminal ", quote(x->query.text("job"))),
                 "it has ended, or another token started it");
}

// One caller's view of a terminal that is a job.
struct Attachment {
  RunningJob job;
  std::shared_ptr<jobs::Terminal::Viewer> viewer;
  // For the message that is being typed, which can outlast the connection.
  Budgets::Lease room;
  bool has_left = false;
  // The states of the task that takes the client's keys.
  bool is_reading = true;
  bool is_typing = false;

  void leave() {
    has_left = true;
    job->terminal->changed.notify();
  }
};

Task<bool> type_into_job(Attachment* attachment, std::string_view keys) {
  if (attachment->has_left) co_return false;
  attachment->is_typing = true;
  const bool is_typed = co_await attachment->job->terminal->type(keys);
  attachment->is_typing = false;
  co_return is_typed;
}

// Keys wait here while the program reads none, so this task can outlast its connection.
Task<> take_keys_for_job(std::shared_ptr<net::WebSocket> client,
                         std::shared_ptr<Attachment> attachment) {
  jobs::Terminal& terminal = *attachment->job->terminal;
  const Keyboard keyboard{std::bind_front(type_into_job, attachment.get()),
                          [&](TerminalSize size) {
                            if (!attachment->has_left) terminal.resize(size);
                          },
                          [&] {
                            attachment->is_reading = false;
                            attachment->leave();
                          }};
  co_await take_input(client.get(), &keyboard);
}

Task<> show_job(net::WebSocket* client, Attachment* attachment) {
  jobs::Terminal& terminal = *attachment->job->terminal;
  jobs::Terminal::Viewer& viewer = *attachment->viewer;
  for (bool is_first = true; !attachment->has_left && !viewer.is_replaced; is_first = false) {
    if (viewer.is_stale) {
      co_await terminal.redraw(&viewer, is_first);
    } else if (!viewer.unsent.empty()) {
      const std::string bytes = std::exchange(viewer.unsent, {});
      terminal.changed.notify();
      const bool is_sent = co_await client->send(false, bytes);
      if (!is_sent) break;
    } else if (terminal.ending()) {
      break;
    } else {
      co_await terminal.changed.wait();
    }
  }
  attachment->leave();
  terminal.detach(viewer);
}

// The upgrade comes first, because a browser cannot read an HTTP error of a WebSocket.
Handled attach_terminal(Exchange* x, const Command* command, Budgets::Lease room) {
  x->is_lasting = true;
  CARREL_CO_TRY(const auto client, co_await x->response.upgrade());
  const Result<RunningJob> found = co_await find_or_start_job(x, command);
  if (!found) {
    co_await close_with_error(x, client.get(), found.error());
    co_return Result<>();
  }
  const RunningJob& job = *found;
  const std::shared_ptr<LiveSandbox> guest = job->guest.lock();
  const int64_t generation = guest ? guest->origin().generation : 0;
  const auto attachment =
      std::make_shared<Attachment>(job, job->terminal->attach(size_in(x->query)), std::move(room));
  x->cancellation.when_cancelled([attachment] { attachment->leave(); });
  json::object attached;
  attached["job"] = job->job.id;
  co_await send_message(client.get(), "attached", attached);
  co_await send_notices(x, client.get());
  x->services().loop.spawn(take_keys_for_job(client, attachment));
  co_await show_job(client.get(), attachment.get());
  if (job->terminal->ending()) {
    co_await close_with_exit(x, client.get(), job->terminal->ending().value(), generation);
  } else if (x->interruption()) {
    co_await close_with_error(x, client.get(), x->interruption().value());
  } else {
    if (attachment->viewer->is_replaced) co_await send_message(client.get(), "replaced", attached);
    co_await close_socket(x, client.get(), kNormalClosure);
  }
  while (attachment->is_reading && !attachment->is_typing) co_await job->terminal->changed.wait();
  x->socket()->close();
  co_return Result<>();
}

Handled terminal(Exchange* x) {
  CARREL_CO_CHECK(x->response.check_upgrade());
  CARREL_CO_TRY(const Command command, command_in(x->query));
  CARREL_CO_TRY(Budgets::Lease room, co_await x->services().budgets.room_for_bytes(
                                         x->request.payer(), net::kLargestWebSocketMessage));
  if (x->query.flag("keep") || x->query.has("job"))
    co_return co_await attach_terminal(x, &command, std::move(room));
  co_return co_await run_terminal(x, &command);
}

}  // namespace

std::vector<Route> terminal_routes() {
  return {{.method = "GET",
           .path = "/v1/conversations/{id}/terminal",
           .operation = "terminal",
           .summary =
               "Open a terminal over a WebSocket. Binary messages are its bytes. Text messages are "
               "JSON: `resize` and "
               "`input` from the client, and `notice`, `attached`, `replaced`, `result` and "
               "`error` from the server.",
           .needs = Needs::shell,
           .query = kQuery,
           .statuses = "101",
           .handle = terminal}};
}

}  // namespace carrel::frontends::http
