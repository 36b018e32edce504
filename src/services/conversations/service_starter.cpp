#include "services/conversations/service_starter.h"

#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/conversation/template_command.h"
#include "model/text/stderr_tail.h"

namespace carrel {

struct ServiceStarter::Run {
  Service service;
  ConversationKey key;
  std::weak_ptr<LiveSandbox> guest;
  // Cancelled if the service fails while its test is being waited for.
  Cancellation waiting;
  bool is_starting = true;
  // Completes "The service NAME".
  std::string failure;
  // Set if the service is that of a booking's template.
  std::shared_ptr<const Booking> booking;

  Command prepared(Command command) const {
    return booking ? as_template_command(std::move(command), *booking) : command;
  }
};

namespace {

// A service with no test is given this long to fail, as a mistyped command does.
constexpr std::chrono::milliseconds kTimeToFail{200};

// The log of the sandbox before is kept beside the new one.
Command service_command(const Service& service) {
  Command command = shell_command(
      R"(mkdir -p "${0%/*}" && { mv -f "$0" "$0.1" 2>/dev/null; exec >>"$0" 2>&1; } && eval "$1")");
  command.argv.insert(command.argv.end(), {service.log(), service.command});
  return command;
}

// Each failed try's output ends with its status and a record separator.
Command readiness_command(const Service& service) {
  Command command = shell_command(
      R"sh(until (eval "$0") 2>&1; do printf ' (status %s)\036' $?; sleep 0.05 2>/dev/null || sleep 1; done)sh");
  command.argv.push_back(service.ready);
  command.timeout_ms = static_cast<uint64_t>(service.timeout.count());
  return command;
}

struct Tries {
  StderrTail current;
  std::string last_whole;
};

Task<> gather_tries(Tries* tries, const wire::Frame* frame) {
  std::string_view rest = frame->payload;
  for (size_t end = 0; (end = rest.find('\036')) != std::string_view::npos;
       rest.remove_prefix(end + 1)) {
    tries->current.append(rest.substr(0, end));
    tries->last_whole = std::exchange(tries->current, {}).text(300);
  }
  tries->current.append(rest);
  co_return;
}

Task<std::string> describe_failure(SandboxHandle* sandbox, const Service* service,
                                   std::string failure) {
  Command tail;
  tail.argv = {"tail", "-c", "2000", service->log()};
  tail.timeout_ms = 5000;
  StderrTail last;
  const OutputHandler on_output = keep_in(&last);
  std::ignore = co_await follow(sandbox->start_server(tail), on_output);
  const std::string words = last.text(600);
  co_return concat("The service ", quote(service->name), " ", failure, ". Its log, ",
                   service->log(), words.empty() ? ", is empty." : concat(", ends: ", words));
}

}  // namespace

Task<> ServiceStarter::watch(std::shared_ptr<Run> run, std::shared_ptr<Channel> call) {
  const Result<Exit> exit = co_await follow(std::move(call), nullptr);
  const auto is_watched = [&] {
    const auto guest = run->guest.lock();
    return guest && guest->alive() && !guest->is_stopping_services();
  };
  if (!is_watched()) co_return;
  std::vector<std::string> facts{exit ? concat("ended with status ", exit_code(*exit))
                                      : "did not start: " + exit.error().message};
  // A command that ends well is reported once all that it left running has ended too. Only its test
  // can tell whether that was a server.
  if (exit && exit_code(*exit) == 0) {
    if (run->is_starting || run->service.ready.empty()) co_return;
    SandboxHandle sandbox(run->guest.lock(), deps_.event_log, run->key, {}, nullptr);
    Command test = run->prepared(shell_command(run->service.ready));
    test.timeout_ms = static_cast<uint64_t>(run->service.timeout.count());
    const Result<Exit> ready = co_await follow(sandbox.start_server(test), nullptr);
    if (!is_watched() || (ready && exit_code(*ready) == 0)) co_return;
    facts = {concat("has no process left, and fails its test ", quote(run->service.ready))};
  } else if (exit) {
    std::ranges::move(exit_remarks(*exit, {}, {}), std::back_inserter(facts));
  }
  run->failure = join(facts, "; ");
  run->waiting.cancel();
  if (run->is_starting || run->key.id.empty()) co_return;
  std::string sentence;
  {
    SandboxHandle sandbox(run->guest.lock(), deps_.event_log, run->key, {}, nullptr);
    sentence = co_await describe_failure(&sandbox, &run->service, run->failure);
  }
  const NoticeText text = services_failed(sentence);
  co_await registry_.add_notice_if_running(run->key, run->guest, text);
}

Task<> ServiceStarter::start(std::shared_ptr<LiveSandbox> guest, ConversationKey key,
                             const ResolvedSpec* spec) {
  if (guest->origin().services.empty()) co_return;
  SandboxHandle sandbox(guest, deps_.event_log, key, {}, nullptr);
  std::vector<std::shared_ptr<Run>> runs;
  Clock::time_point lasted_by;
  for (const Service& service : guest->origin().services) {
    if (spec->on_progress) spec->on_progress("starting the service " + service.name);
    const auto run = runs.emplace_back(std::make_shared<Run>(service, key, guest));
    if (runs.size() > spec->chosen.environment->services.size()) run->booking = spec->booking;
    deps_.loop.spawn(watch(run, sandbox.start_service(run->prepared(service_command(service)))));
    if (service.ready.empty()) {
      lasted_by = Clock::now() + kTimeToFail;
      continue;
    }
    auto test = run->waiting.track(sandbox.start_server(run->prepared(readiness_command(service))));
    Tries tries;
    const auto on_output = [&tries](wire::Frame& frame) { return gather_tries(&tries, &frame); };
    const Result<Exit> ready = co_await follow(std::move(test), on_output);
    if (!run->failure.empty() || (ready && exit_code(*ready) == 0)) continue;
    if (ready && service.may_outlast_timeout) {
      if (spec->on_progress)
        spec->on_progress(concat(service.name, " is still running, and is no longer waited for"));
      continue;
    }
    run->failure = concat("did not pass its test ", quote(service.ready), " within ",
                          format_duration(service.timeout),
                          tries.last_whole.empty() ? ", in which the test did not end"
                                                   : "; its last try gave: " + tries.last_whole);
  }
  if (Clock::now() < lasted_by) co_await deps_.loop.sleep_until(lasted_by);
  std::vector<std::string> failures;
  for (const std::shared_ptr<Run>& run : runs) {
    run->is_starting = false;
    if (run->failure.empty()) continue;
    const std::string sentence = co_await describe_failure(&sandbox, &run->service, run->failure);
    failures.push_back(sentence);
  }
  guest->service_failure = join(failures, " ");
}

}  // namespace carrel
