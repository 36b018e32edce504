#include "services/turns/harness/acp_link.h"

#include <csignal>

#include "lib/base/text.h"
#include "model/text/excerpt.h"
#include "sandbox/sandbox_handle.h"

namespace carrel::turns {
namespace {

constexpr size_t kShownOfErrors = 2000;
constexpr size_t kShownOfAnswer = 1000;
constexpr std::string_view kOverlong = "floods: a line of its output is over the limit of 32 MiB";

// Allows every permission request, because the sandbox's boundary is enforced whatever the harness
// is told.
json::object permission_for(const json::object* params) {
  json::object result;
  json::object& outcome = result["outcome"].emplace_object();
  outcome["outcome"] = "cancelled";
  const json::array* options = array_at(params, "options");
  for (const std::string_view kind : {"allow_always", "allow_once"}) {
    for (const json::value& each : options != nullptr ? *options : json::array()) {
      if (text_at(each.if_object(), "kind") == kind)
        outcome = {{"outcome", "selected"}, {"optionId", text_at(each.if_object(), "optionId")}};
    }
  }
  return result;
}

std::string how_it_ended(const Result<Exit>& exit) {
  if (!exit && exit.error().code == Code::sandbox_lost)
    return "was cut off, because " + exit.error().message;
  if (!exit || exit->not_executed)
    return "could not be started: " + (exit ? *exit->not_executed : exit.error()).message;
  if (exit->signal == SIGKILL && !exit->killed_because.empty())
    return "was killed, because " + exit->killed_because;
  if (exit->oom_killed) return "was killed, because the sandbox ran out of memory";
  return exit->signal != 0 ? "was ended by " + signal_name(exit->signal)
                           : concat("exited with status ", exit_code(*exit));
}

}  // namespace

std::shared_ptr<AcpLink> AcpLink::start(Loop& loop, std::shared_ptr<Channel> process) {
  auto link = std::make_shared<AcpLink>(loop, std::move(process));
  loop.spawn(read(link));
  return link;
}

Task<> AcpLink::read(std::shared_ptr<AcpLink> self) {
  const auto on_output = [&self](wire::Frame& frame) { return self->take_output(&frame); };
  const Result<Exit> exit = co_await follow(self->process_, on_output);
  self->end(how_it_ended(exit));
}

Task<> AcpLink::take_output(const wire::Frame* frame) {
  const auto began = Clock::now();
  if (frame->stream == wire::Stream::err) {
    errors_.append(frame->payload);
  } else {
    heard_ = began;
    for (const Line& line : lines_.feed(frame->payload)) take(line);
    if (lines_.is_overlong()) end(std::string(kOverlong));
  }
  return pacer_.pace(began, frame->payload.size());
}

void AcpLink::take(const Line& line) {
  if (ending_) return;
  if (line.too_large) return end(std::string(kOverlong));
  Result<json::value> message = parse_json(to_utf8(line.text), "it");
  json::object* members = message ? message->if_object() : nullptr;
  if (members == nullptr || (!is_response(*message) && string_at(members, "method") == nullptr))
    return end("printed something that is no ACP message: " +
               quote(excerpt(line.text, kShownOfAnswer)));
  if (is_response(*message)) return take_answer(*members);
  const std::string method = text_at(members, "method");
  const json::object* params = object_at(members, "params");
  if (const json::value id = id_of(*message); !id.is_null()) {
    send(method == "session/request_permission"
             ? result_response(id, permission_for(params))
             : error_response(id, {kMethodNotFound, "Carrel does not offer " + quote(method)}));
  } else if (const json::object* update = object_at(params, "update");
             update != nullptr && method == "session/update") {
    // Call a copy, because the callback may end the link.
    if (const auto on_update = listener_.on_update) on_update(*update);
  }
}

void AcpLink::take_answer(json::object& message) {
  const auto asked = open_.extract(message["id"].is_int64() ? message["id"].get_int64() : 0);
  if (asked.empty()) return;
  if (const json::object* error = object_at(&message, "error")) {
    const std::string details = error->contains("data") && !error->at("data").is_null()
                                    ? " " + json_text(error->at("data"))
                                    : "";
    asked.mapped()->give(
        fail(Code::harness_failed,
             "answered with an error: " +
                 printable(data_excerpt(text_at(error, "message") + details, kShownOfAnswer))));
  } else {
    asked.mapped()->give(message["result"].is_object() ? std::move(message["result"].get_object())
                                                       : json::object());
  }
  if (listener_.on_change) listener_.on_change();
}

Task<> AcpLink::write(std::shared_ptr<AcpLink> self, std::string line) {
  const Mutex::Lock lock = co_await self->writing_.lock();
  co_await self->process_->write(wire::Stream::in, line);
  self->unsent_ -= std::max(line.size(), wire::kLargestData);
}

void AcpLink::send(const json::value& message) {
  if (unsent_ > kLargestJson) end("stopped reading its input");
  if (ending_) return;
  std::string line = json_text(message) + "\n";
  // Each message costs a task however short it is, so it counts for a minimum size.
  unsent_ += std::max(line.size(), wire::kLargestData);
  loop_.spawn(write(shared_from_this(), std::move(line)));
}

AcpLink::Answer AcpLink::request(std::string_view method, json::object params) {
  auto answer = std::make_shared<Promise<Result<json::object>>>(loop_);
  if (ending_) answer->give(fail(Code::harness_failed, *ending_));
  json::value message = notification(method, std::move(params));
  message.get_object()["id"] = ++last_id_;
  open_[last_id_] = answer;
  send(message);
  return answer;
}

void AcpLink::notify(std::string_view method, json::object params) {
  send(notification(method, std::move(params)));
}

void AcpLink::end(std::string cause) {
  if (ending_) return;
  ending_ = std::move(cause);
  for (const auto& [id, answer] : std::exchange(open_, {}))
    answer->give(fail(Code::harness_failed, *ending_));
  process_->close();
  pacer_.end();
  if (listener_.on_change) listener_.on_change();
}

std::string AcpLink::stderr_tail() const { return errors_.text(kShownOfErrors); }

}  // namespace carrel::turns
