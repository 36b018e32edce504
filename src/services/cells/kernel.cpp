#include "services/cells/kernel.h"

#include <csignal>

#include "lib/async/own_thread.h"
#include "lib/base/text.h"
#include "sandbox/sandbox_handle.h"
#include "services/cells/interpreter.h"

namespace carrel::cells {
namespace {

constexpr auto kPatienceForInterrupt = std::chrono::seconds(3);
// The driver keeps a cell's outputs within 16 MiB, and an error and remarks come on top.
constexpr size_t kMostFromDriver = size_t{18} << 20U;

size_t count_values(const json::value& value) {
  size_t count = 1;
  if (const json::array* items = value.if_array()) {
    for (const json::value& each : *items) count += count_values(each);
  } else if (const json::object* members = value.if_object()) {
    for (const auto& each : *members) count += count_values(each.value());
  }
  return count;
}

}  // namespace

std::shared_ptr<Kernel> Kernel::start(Loop& loop, Link& link, Command command,
                                      const std::string& language, const std::string& bundle,
                                      bool is_warm) {
  // The sources travel as variables, which keeps them out of every list of processes. They are sent
  // with each start, so that an image with ipykernel needs nothing added.
  command.argv = {"python3", "-c", "import os; exec(os.environ.pop('CARREL_KERNEL_DRIVER'))",
                  language, bundle};
  if (is_warm) command.argv.emplace_back("warm");
  if (!bundle.empty()) {
    command.argv.front() = bundle + "/bin/python3";
    command.argv.insert(command.argv.begin() + 1, "-I");
  }
  command.variables.push_back(concat("CARREL_KERNEL_DRIVER=", interpreter_file("driver.py")));
  command.variables.push_back(concat("CARREL_KERNEL_STARTUP=", interpreter_file("startup.py")));
  command.variables.push_back(concat("CARREL_KERNEL_BASH=", interpreter_file("bash_kernel.py")));
  command.has_input = true;
  command.leaves_nothing = true;
  const wire::GuestCall call = wire::Execute{std::move(command)};
  const auto kernel = std::make_shared<Kernel>(loop, link.open(wire::encode(call)));
  loop.spawn(read(kernel));
  return kernel;
}

Task<> Kernel::read(std::shared_ptr<Kernel> self) {
  const auto on_output = [&self](wire::Frame& frame) { return self->take_output(&frame); };
  const Result<Exit> exit = co_await follow(self->call_, on_output);
  self->end(self->cause_of(exit));
}

Task<> Kernel::write(std::shared_ptr<Kernel> self, std::string line) {
  const Mutex::Lock lock = co_await self->writing_.lock();
  co_await self->call_->write(wire::Stream::in, line);
}

std::string Kernel::cause_of(const Result<Exit>& exit) const {
  if (!exit) return exit.error().message;
  if (exit->not_executed) return exit->not_executed->message;
  if (exit->oom_killed) return "the sandbox ran out of memory";
  const int status = exit_code(*exit);
  if (status > 128 && status < 128 + NSIG) return "it got the signal " + signal_name(status - 128);
  const std::string words = has_run_cells ? "" : complaints_.text(600);
  return concat("it exited with status ", status, words.empty() ? "" : ": ", words);
}

Task<> Kernel::take_output(const wire::Frame* frame) {
  if (frame->stream == wire::Stream::err) co_return complaints_.append(frame->payload);
  received_ += frame->payload.size();
  if (!is_busy_ || received_ > kMostFromDriver) co_return end("it sent more than was asked for");
  if (hooks.admit) co_await hooks.admit(received_, frame->payload.size());
  for (const Line& line : lines_.feed(frame->payload)) {
    const auto parse = [&line] { return parse_json(line.text, "a result", {"data"}); };
    Result<json::value> parsed;
    if (line.text.size() > kLargestJsonOnLoop) {
      parsed = co_await on_own_thread(&loop_, parse);
    } else {
      parsed = parse();
    }
    // A value takes far more memory than its text. The driver keeps well within this limit.
    if (parsed) values_ += count_values(*parsed);
    if (values_ > kMostJsonValues) co_return end("it sent more than was asked for");
    if (!parsed && parsed.error().code == Code::too_large)
      parsed = json::object{{"type", "remark"},
                            {"text", parsed.error().message + ", so it is left out"}};
    if (!parsed || !parsed->is_object()) co_return end("it sent a malformed message");
    if (text_at(parsed->if_object(), "type") == "done") {
      is_busy_ = false;
      kill_timer_.reset();
    }
    if (!is_abandoned_) messages_.push_back(std::move(parsed->get_object()));
    changed_.notify();
  }
}

void Kernel::request(const json::object& message) {
  is_busy_ = true;
  is_abandoned_ = false;
  received_ = 0;
  values_ = 0;
  messages_.clear();
  loop_.spawn(write(shared_from_this(), json_text(message) + "\n"));
}

std::optional<json::object> Kernel::take_message() {
  if (messages_.empty()) return std::nullopt;
  json::object first = std::move(messages_.front());
  messages_.pop_front();
  return first;
}

void Kernel::interrupt() {
  if (!is_busy() || kill_timer_) return;
  loop_.spawn(write(shared_from_this(), "{\"interrupt\": true}\n"));
  await_interrupt();
}

void Kernel::await_interrupt() {
  const auto was_frozen = hooks.is_frozen && hooks.is_frozen();
  kill_timer_.emplace(loop_, kPatienceForInterrupt, [this, was_frozen] {
    const std::shared_ptr<Kernel> self = shared_from_this();
    if (was_frozen || (hooks.is_frozen && hooks.is_frozen())) return await_interrupt();
    end("its cell did not stop when it was interrupted");
  });
}

void Kernel::abandon() {
  is_abandoned_ = true;
  messages_.clear();
  interrupt();
}

void Kernel::end(std::string cause) {
  if (ended_because_) return;
  ended_because_ = std::move(cause);
  kill_timer_.reset();
  call_->close();
  changed_.notify();
  if (const auto on_end = std::exchange(hooks.on_end, nullptr)) on_end(*this);
}

}  // namespace carrel::cells
