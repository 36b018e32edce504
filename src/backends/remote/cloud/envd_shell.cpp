#include "backends/remote/cloud/envd_shell.h"
#include "lib/async/time_limit.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "lib/net/envelope.h"

namespace carrel::remote {

namespace {

using namespace std::chrono_literals;

struct Envd {
  VendorApi api;
  std::shared_ptr<Shell> shell;
  net::Socket near_end;
  std::shared_ptr<WebResponse> events;
  net::EnvelopeReader unread;
  json::value pid;
};

// Returns the `event` member of the stream's next message, or an error once the stream has ended.
Task<Result<json::object>> next_event(Envd* envd) {
  std::optional<net::EnvelopeReader::Head> head;
  std::optional<std::string_view> text;
  for (;;) {
    head = envd->unread.head();
    if (head && head->size > net::kLargestEnvelope)
      co_return fail(Code::io_error,
                     concat("it sent a message over ", format_size(net::kLargestEnvelope)));
    text = envd->unread.take();
    if (text) break;
    CARREL_CO_TRY(const std::string_view piece, co_await envd->events->read());
    if (piece.empty()) co_return fail(Code::io_error, "its stream was cut short");
    envd->unread.feed(piece);
  }
  CARREL_CO_TRY(json::value message, parse_json(*text, "its message"));
  if (head->flags != 0) {
    const std::string said = text_at(object_at(message.if_object(), "error"), "message");
    co_return fail(Code::io_error, said.empty() ? "its stream ended" : printable(said));
  }
  const json::object* event = object_at(message.if_object(), "event");
  co_return event != nullptr ? *event : json::object();
}

json::object selecting(const Envd& envd) { return {{"process", json::object{{"pid", envd.pid}}}}; }

Task<> carry_to_envd(Envd* envd) {
  Cancellation* dismissal = envd->shell->dismissal();
  // Each request has its own Cancellation. Otherwise `dismissal` would gather a callback for every
  // request.
  const auto current = std::make_shared<std::shared_ptr<Cancellation>>();
  dismissal->when_cancelled([current] {
    if (*current) (*current)->cancel();
  });
  for (;;) {
    const bool open = co_await envd->near_end.fill();
    if (!open || dismissal->cancelled()) break;
    json::object body = selecting(*envd);
    body["input"] = json::object{{"stdin", to_base64(envd->near_end.unread())}};
    envd->near_end.consume(envd->near_end.unread().size());
    *current = std::make_shared<Cancellation>();
    // Bytes that may have arrived are never sent again.
    const auto sent = co_await envd->api.ask("POST", "/process.Process/SendInput", std::move(body),
                                             current->get(), VendorApi::Repeat::only_if_refused);
    if (sent) continue;
    envd->shell->complain(concat(sent.error().message, "\n"));
    dismissal->cancel();
  }
  // A process in the sandbox outlasts its output stream, so its input is closed to end it.
  const TimeLimit limit(envd->api.loop(), 2s, nullptr);
  const json::value body = selecting(*envd);
  std::ignore = co_await envd->api.ask("POST", "/process.Process/CloseStdin", body, limit.get());
}

Task<> carry_envd(std::shared_ptr<Envd> envd) {
  const SideTask sending(envd->api.loop(), carry_to_envd(envd.get()));
  for (;;) {
    const Result<json::object> event = co_await next_event(envd.get());
    if (!event) envd->shell->complain(concat(event.error().message, "\n"));
    if (!event || event->contains("end")) break;
    const json::object* data = object_at(&*event, "data");
    envd->shell->complain(from_base64(text_at(data, "stderr")).value_or(""));
    const std::optional<std::string> bytes = from_base64(text_at(data, "stdout"));
    if (!bytes) break;
    co_await envd->near_end.write(*bytes);
  }
  envd->near_end.close();
  envd->shell->dismissal()->cancel();
  co_await sending.join();
  envd->shell->finish(0);
}

}  // namespace

Task<Result<std::shared_ptr<Shell>>> open_envd_shell(VendorApi envd, Cancellation* cancellation) {
  Loop& loop = envd.loop();
  CARREL_CO_TRY(SocketPair pair, make_bulk_socket_pair());
  set_nonblocking(pair.theirs.get());
  const auto shell = std::make_shared<Shell>(loop, std::move(pair.ours));
  const std::shared_ptr<Envd> state(
      new Envd{std::move(envd), shell, {loop, std::move(pair.theirs)}});
  shell->dismiss_on(cancellation);
  const WebRequest request{
      "POST",
      "/process.Process/Start",
      {{"content-type", "application/connect+json"}},
      net::envelope(0, R"({"process":{"cmd":"/bin/sh","args":[],"cwd":"/"},"stdin":true})")};
  CARREL_CO_TRY(state->events, co_await state->api.open(request, shell->dismissal()));
  const Timer patience(loop, kLongestStall, [&shell] { shell->dismissal()->cancel(); });
  CARREL_CO_TRY(const json::object first, co_await next_event(state.get()));
  const json::object* start = object_at(&first, "start");
  if (start == nullptr || !start->contains("pid"))
    co_return fail(Code::io_error, "it did not say that its shell had started", "try again");
  state->pid = start->at("pid");
  loop.spawn(carry_envd(state));
  co_return shell;
}

}  // namespace carrel::remote
