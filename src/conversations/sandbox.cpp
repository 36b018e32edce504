#include "conversations/sandbox.h"

#include "base/text.h"
#include "loop/log.h"

namespace carrel {
namespace {

using namespace std::chrono_literals;

// Lets the caller get its reply and exit before the teardown competes with it for a CPU.
constexpr auto kTeardownDelay = 2ms;

}  // namespace

Sandbox::Sandbox(Loop& loop, std::shared_ptr<Machine> machine, std::shared_ptr<Link> link,
                 int64_t generation)
    : loop_(loop),
      machine_(std::move(machine)),
      link_(std::move(link)),
      generation_(generation),
      environment_(std::make_shared<Environment>()),
      edits_(loop) {}

Sandbox::~Sandbox() {
  loop_.after(kTeardownDelay, [link = link_, machine = machine_] { link->end("it was released"); });
}

Task<Result<std::unique_ptr<Sandbox>>> Sandbox::connect(Loop* loop,
                                                        std::shared_ptr<Machine> machine,
                                                        int64_t generation) {
  Link::Options options;
  options.when_lost = {Code::sandbox_lost, "the sandbox ended during the call",
                       "the call may have run in part; a conversation's files are kept unless it "
                       "was reset or removed"};
  options.on_end = [machine](const Error& cause) {
    if (cause.code == Code::protocol_error) {
      log_error(concat("ended the sandbox on disk ", machine->disk(), ": ", cause.message));
    }
    machine->end();
  };
  const auto link = Link::start(*loop, machine->take_stream(), std::move(options));
  const Result<> greeted = co_await link->greeting(60s);
  if (greeted) co_return std::make_unique<Sandbox>(*loop, std::move(machine), link, generation);
  if (greeted.error().code == Code::version_mismatch) {
    co_return fail(Code::version_mismatch, concat("the guest is ", greeted.error().message),
                   "install all of Carrel's programs from one release, then run `carrel stop`");
  }
  CARREL_CO_TRY(const std::string ending, co_await machine->ended());
  co_return fail(Code::provider_unavailable,
                 concat("the sandbox did not start: ", greeted.error().message, ", and ", ending),
                 "run `carrel doctor` for the cause and the fix");
}

Task<Result<>> Sandbox::adopt(std::shared_ptr<const Environment> environment) {
  if (limits_in_doubt_ || environment->limits != environment_->limits) {
    // A change that fails half way leaves neither the old limits nor the new.
    limits_in_doubt_ = true;
    CARREL_CO_CHECK(co_await machine_->enforce(environment->limits));
    limits_in_doubt_ = false;
  }
  environment_ = std::move(environment);
  co_return Result<>();
}

Task<> Sandbox::end(std::string cause) {
  link_->end(cause);
  std::ignore = co_await machine_->ended();
}

std::shared_ptr<Channel> Sandbox::execute(Command command, bool allow_handoff) {
  command.variables = command_variables(command, *environment_);
  return call(wire::Execute{std::move(command), allow_handoff && machine_->passes_descriptors()});
}

std::shared_ptr<Channel> Sandbox::call(const wire::GuestCall& request) {
  return link_->open(wire::encode(request));
}

Task<Result<Exit>> follow(std::shared_ptr<Channel> call, OutputHandler on_output) {
  for (;;) {
    CARREL_CO_TRY(wire::Frame frame, co_await call->next());
    if (frame.kind == wire::Kind::result) co_return wire::decode<Exit>(frame.payload);
    const bool is_output = frame.kind == wire::Kind::data || frame.kind == wire::Kind::handoff;
    if (on_output && is_output) co_await on_output(frame);
  }
}

Result<> check_file_call(const Result<Exit>& exit) {
  if (!exit) return std::unexpected(exit.error());
  if (exit_code(*exit) == 0) return {};
  return fail(Code::io_error,
              exit->oom_killed ? "the file call was killed because the sandbox ran out of memory"
                               : concat("the file call was ended with status ", exit_code(*exit)),
              "try again");
}

}  // namespace carrel
