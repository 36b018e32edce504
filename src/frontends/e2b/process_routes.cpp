// Commands and terminals.
#include <csignal>
#include <cstring>
#include <ranges>
#include "frontends/e2b/connect.h"
#include "frontends/e2b/request.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "services/conversations/notice_inbox.h"

namespace carrel::frontends::e2b {
namespace {

using Kind = Parameter::Type;

constexpr Parameter kSelector{"process", Kind::object, true,
                              R"(Write {"pid": NUMBER} or {"tag": TEXT}.)"};
constexpr std::array kSelectorFields{kSelector};
constexpr std::array kStartFields{Parameter{"process", Kind::object, true},
                                  Parameter{"pty", Kind::object}, Parameter{"stdin", Kind::boolean},
                                  Parameter{"tag"}};
constexpr std::array kInputFields{kSelector, Parameter{"input", Kind::object, true}};
constexpr std::array kSignalFields{kSelector, Parameter{"signal", Kind::any, true}};
constexpr std::array kUpdateFields{kSelector, Parameter{"pty", Kind::object, true}};

Result<TerminalSize> read_size(const json::value& terminal) {
  constexpr std::array kTerminal{Parameter{"size", Kind::object}};
  constexpr std::array kSize{Parameter{"cols", Kind::integer, false, "", 0, UINT16_MAX},
                             Parameter{"rows", Kind::integer, false, "", 0, UINT16_MAX}};
  CARREL_TRY(const Arguments given, Arguments::check("pty", kTerminal, terminal));
  CARREL_TRY(const Arguments size, Arguments::check("size", kSize, given.value("size")));
  const TerminalSize usual;
  return TerminalSize{static_cast<uint16_t>(size.number("rows", usual.rows)),
                      static_cast<uint16_t>(size.number("cols", usual.columns))};
}

Result<Command> read_command(const Request& r) {
  constexpr std::array kConfig{Parameter{"cmd", Kind::string, true},
                               Parameter{"args", Kind::string_list},
                               Parameter{"envs", Kind::string_map}, Parameter{"cwd"}};
  CARREL_TRY(const Arguments config, Arguments::check("process", kConfig, r.body.value("process")));
  CARREL_TRY(Command command, sandbox_command(r, config.text("cwd")));
  command.argv = config.list("args");
  command.has_input = r.body.has("pty") || !r.body.has("stdin") || r.body.flag("stdin");
  // The SDKs ask for /bin/bash for every command, even if the image has no bash.
  command.in_shell = config.text("cmd") == "/bin/bash";
  command.argv.insert(command.argv.begin(), config.text("cmd"));
  if (r.body.has("pty")) {
    CARREL_TRY(command.terminal, read_size(r.body.value("pty")));
  }
  for (const auto& [name, value] : config.pairs("envs")) {
    CARREL_CHECK(check_variable(name, value));
    command.variables.push_back(concat(name, "=", value));
  }
  CARREL_CHECK(check_command(command));
  return command;
}

Result<std::shared_ptr<Process>> select(const Request& r, const json::value& selector,
                                        bool may_have_ended = false) {
  constexpr std::array kChoices{Parameter{"pid", Kind::integer, false, "", 0, UINT32_MAX},
                                Parameter{"tag"}};
  CARREL_TRY(const Arguments given, Arguments::check("process", kChoices, selector));
  if (given.has("pid") == given.has("tag"))
    return fail(Code::invalid_request, "the request must name one command",
                std::string(kSelector.description));
  for (const auto& each : r.activity->processes() | std::views::reverse) {
    if (!each->pid() || (each->ending() && !(may_have_ended && each->is_remembered()))) continue;
    if (given.has("pid") ? *each->pid() == given.number("pid", 0)
                         : each->listed().contains("tag") &&
                               text_at(&each->listed(), "tag") == given.text("tag"))
      return each;
  }
  return fail(Code::not_found,
              concat("no running command has ", given.has("pid")
                                                    ? concat("the pid ", given.number("pid", 0))
                                                    : "the tag " + quote(given.text("tag"))),
              "commands.list shows those that the SDKs have started");
}

Task<Result<std::shared_ptr<Process>>> enter_and_select(Request* r, bool may_have_ended = false) {
  CARREL_CO_CHECK(co_await r->enter());
  co_return select(*r, r->body.value("process"), may_have_ended);
}

// The status is worded as Go's library words it, because callers compare the text.
std::string end_message(const Exit& exit) {
  const char* signal = ::sigdescr_np(exit.signal);
  const std::string status =
      exit.signal == 0
          ? concat("exit status ", exit.code)
          : "signal: " + (signal != nullptr ? lower_case(signal) : concat(exit.signal));
  json::object end{{"exitCode", exit.signal == 0 ? int{exit.code} : -1},
                   {"exited", exit.signal == 0},
                   {"status", status}};
  if (exit.signal != 0 || exit.code != 0) end["error"] = status;
  return envelope(concat(R"({"event":{"end":)", json_text(end), "}}"));
}

// `timeout` is set only for the caller who started the command. For that caller, its expiry is an
// error.
Handled tell_end(Request* r, ResponseStream* stream, const Process* process, std::string unsent,
                 std::optional<std::chrono::milliseconds> timeout) {
  const Result<Exit>& exit = process->ending().value();
  if (!process->pid() && (!exit || exit->not_executed)) {
    Error error = exit ? *exit->not_executed : exit.error();
    // These codes refer to the working directory or the program.
    if (error.code == Code::not_found || error.code == Code::forbidden)
      error.code = Code::invalid_request;
    co_return std::unexpected(error);
  }
  if (exit) {
    // The stream's last message reports the timeout and the signal, so they need no remark.
    Exit rest = *exit;
    rest.timed_out = false;
    rest.signal = 0;
    rest.denials = process->untold(std::move(rest.denials));
    unsent += process->remarks_message(exit_remarks(rest, {}, r->sandbox->limits()));
  }
  if (exit && !(exit->timed_out && timeout))
    co_return co_await stream->end(unsent + end_message(*exit));
  CARREL_CO_CHECK(co_await stream->send(std::move(unsent)));
  CARREL_CO_CHECK(exit);
  co_return fail(Code::timed_out, concat("the command and all that it started were ended after ",
                                         format_duration(*timeout)));
}

// Notices go to the command's standard error, as they do with `carrel exec`.
Handled relay(Request* r, std::shared_ptr<Process> process, Pace pace, bool is_starter,
              std::vector<Notice> notices) {
  Process::Listener listener(process);
  const auto timeout = is_starter ? std::exchange(pace.timeout, std::nullopt) : std::nullopt;
  r->exchange.is_lasting = !timeout || process->has_terminal();
  ResponseStream stream(r->exchange, pace, process->changed());
  const NoticeInbox inbox = r->inbox();
  for (bool announced = false;;) {
    std::string unsent;
    if (process->pid() && !std::exchange(announced, true)) {
      std::vector<std::string> lines;
      std::ranges::transform(notices, std::back_inserter(lines), notice_line);
      unsent = envelope(concat(R"({"event":{"start":{"pid":)", *process->pid(), "}}}")) +
               process->remarks_message(lines);
      if (!notices.empty()) {
        CARREL_CO_CHECK(co_await stream.send(std::exchange(unsent, {})));
        co_await acknowledge(inbox, notices);
      }
    }
    if (announced) unsent += listener.take();
    if (process->ending())
      co_return co_await tell_end(r, &stream, process.get(), std::move(unsent), timeout);
    if (unsent.empty()) {
      CARREL_CO_CHECK(co_await stream.wait(R"({"event":{"keepalive":{}}})"));
    } else {
      CARREL_CO_CHECK(co_await stream.send(std::move(unsent)));
    }
  }
}

Handled start_process(Request* r) {
  CARREL_CO_TRY(const Pace pace, pace_of(r->exchange.head()));
  const std::optional<Booked> booked = r->sandboxes.find(r->id);
  if (!booked) co_return not_running("it was killed, or has reached its timeout");
  CARREL_CO_TRY(Command command, read_command(*r));
  if (pace.timeout) command.timeout_ms = static_cast<uint64_t>(pace.timeout->count());
  CARREL_CO_CHECK(co_await r->enter());
  const NoticeInbox inbox = r->inbox();
  std::vector<Notice> notices = co_await pending_notices(inbox, Audience::user);
  CARREL_CO_CHECK(r->exchange.cancellation.check());
  json::object listed;
  listed["config"] = r->body.value("process");
  if (r->body.has("tag")) listed["tag"] = r->body.text("tag");
  const auto process = Process::start(*r->sandbox, command, std::move(listed));
  r->activity->add(process);
  co_return co_await relay(r, process, pace, true, std::move(notices));
}

Handled connect_to_process(Request* r) {
  CARREL_CO_TRY(const Pace pace, pace_of(r->exchange.head()));
  CARREL_CO_TRY(const auto process, co_await enter_and_select(r, true));
  const std::vector<Notice> none;
  co_return co_await relay(r, process, pace, false, none);
}

Handled list_processes(Request* r) {
  CARREL_CO_CHECK(co_await r->enter());
  json::object shown;
  json::array& list = shown["processes"].emplace_array();
  for (const auto& each : r->activity->processes()) {
    if (each->pid() && !each->ending())
      list.emplace_back(each->listed()).get_object()["pid"] = *each->pid();
  }
  co_return co_await r->exchange.response.reply(shown);
}

Result<std::string> read_input(const Process& process, const json::value& input) {
  constexpr std::array kChoices{Parameter{"stdin"}, Parameter{"pty"}};
  CARREL_TRY(const Arguments given, Arguments::check("input", kChoices, input));
  if (given.has(process.has_terminal() ? "stdin" : "pty")) {
    return fail(
        Code::invalid_request,
        process.has_terminal() ? "that command has a terminal" : "that command has no terminal",
        process.has_terminal() ? "use pty.sendInput" : "use commands.sendStdin");
  }
  auto bytes = from_base64(given.text(process.has_terminal() ? "pty" : "stdin"));
  if (bytes) return std::move(*bytes);
  return fail(Code::invalid_request, "the input is not base64", "none of it was sent");
}

Handled send_input(Request* r) {
  CARREL_CO_TRY(const auto process, co_await enter_and_select(r));
  CARREL_CO_TRY(std::string bytes, read_input(*process, r->body.value("input")));
  CARREL_CO_CHECK(co_await process->write(std::move(bytes)));
  co_return co_await reply_with_nothing(r);
}

Handled stream_input(Request* r) {
  constexpr std::array kEvents{Parameter{"start", Kind::object}, Parameter{"data", Kind::object},
                               Parameter{"keepalive", Kind::object}};
  r->exchange.is_lasting = true;
  CARREL_CO_CHECK(co_await r->enter());
  MessageReader reader;
  std::shared_ptr<Process> process;
  for (;;) {
    CARREL_CO_TRY(auto message, co_await next_message(&r->exchange, &reader, true));
    if (!message) break;
    CARREL_CO_TRY(const Arguments event,
                  Arguments::check("a message", kEvents, std::move(*message)));
    if (event.has("start")) {
      CARREL_CO_TRY(const Arguments start,
                    Arguments::check("start", kSelectorFields, event.value("start")));
      CARREL_CO_TRY(process, select(*r, start.value("process")));
    }
    if (!event.has("data")) continue;
    if (!process)
      co_return fail(Code::invalid_request, "input came before `start`", "name the command first");
    CARREL_CO_TRY(const Arguments data,
                  Arguments::check("data", Parameters(kInputFields).last(1), event.value("data")));
    CARREL_CO_TRY(std::string bytes, read_input(*process, data.value("input")));
    CARREL_CO_CHECK(co_await process->write(std::move(bytes)));
  }
  co_return co_await r->exchange.response.send_piece(kStreamType,
                                                     envelope("{}") + envelope("{}", true), true);
}

Handled close_input(Request* r) {
  CARREL_CO_TRY(const auto process, co_await enter_and_select(r));
  CARREL_CO_CHECK(co_await process->close_input());
  co_return co_await reply_with_nothing(r);
}

Handled send_signal(Request* r) {
  const json::value given = r->body.value("signal");
  const bool kills = given == "SIGNAL_SIGKILL" || given == SIGKILL;
  if (!kills && given != "SIGNAL_SIGTERM" && given != SIGTERM)
    co_return fail(Code::invalid_request, "there is no such signal",
                   "use SIGNAL_SIGKILL or SIGNAL_SIGTERM");
  CARREL_CO_TRY(const auto process, co_await enter_and_select(r));
  const wire::GuestCall request =
      wire::SignalCommand{process->call(), static_cast<uint8_t>(kills ? SIGKILL : SIGTERM)};
  const auto call = r->call(request);
  CARREL_CO_CHECK(co_await call->reply());
  // Wait for a killed command to end, so that the next listing omits it. The wait is long only if a
  // listener has stopped reading.
  const auto patience = Clock::now() + std::chrono::seconds(1);
  while (kills && !process->ending() && Clock::now() < patience)
    co_await process->changed()->wait_until(patience);
  co_return co_await reply_with_nothing(r);
}

Handled resize(Request* r) {
  CARREL_CO_TRY(const TerminalSize size, read_size(r->body.value("pty")));
  CARREL_CO_TRY(const auto process, co_await enter_and_select(r));
  if (!process->has_terminal())
    co_return fail(Code::invalid_request, "that command has no terminal",
                   "start one with pty.create");
  process->resize(size);
  co_return co_await reply_with_nothing(r);
}

}  // namespace

std::vector<Route> process_routes() {
  return {
      connect_route("/process.Process/Start", "e2bStart", Style::stream_out, kStartFields,
                    start_process),
      connect_route("/process.Process/Connect", "e2bConnectCommand", Style::stream_out,
                    kSelectorFields, connect_to_process),
      connect_route("/process.Process/List", "e2bListCommands", Style::unary, {}, list_processes),
      connect_route("/process.Process/SendInput", "e2bSendInput", Style::unary, kInputFields,
                    send_input),
      connect_route("/process.Process/StreamInput", "e2bStreamInput", Style::stream_in, {},
                    stream_input),
      connect_route("/process.Process/CloseStdin", "e2bCloseStdin", Style::unary, kSelectorFields,
                    close_input),
      connect_route("/process.Process/SendSignal", "e2bSendSignal", Style::unary, kSignalFields,
                    send_signal),
      connect_route("/process.Process/Update", "e2bResize", Style::unary, kUpdateFields, resize),
  };
}

}  // namespace carrel::frontends::e2b
