#include "services/cells/cells.h"

#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/text/excerpt.h"
#include "services/cells/interpreter.h"
#include "services/cells/recent_pictures.h"
#include "services/conversations/interpreter_bundle.h"

namespace carrel::cells {
namespace {

constexpr size_t kLargestCell = size_t{1} << 20U;
constexpr auto kLongestKernelStart = std::chrono::seconds(60);
// The driver keeps a file there for each default context that has run a cell.
constexpr std::string_view kCellMarkers = "/var/tmp/carrel-cells/";
constexpr std::string_view kInstallHint =
    "an admin can run `carrel interpreter install`, or use an image that has ipykernel";

Result<> check_cell(const Cell& cell) {
  size_t size = cell.code.size();
  for (const auto& [name, value] : cell.variables) {
    CARREL_CHECK(check_variable(name, value));
    size += name.size() + value.size();
  }
  if (size > kLargestCell)
    return fail(Code::too_large, concat("a cell can have up to ", format_size(kLargestCell)),
                "put the data in a file, and have the cell read it");
  if (!cell.context.empty() && !cell.settings.language.empty())
    return fail(Code::invalid_request, "a context has its own language", "give one or the other");
  return {};
}

json::object error_output(std::string_view name, std::string_view value,
                          std::string_view traceback = "") {
  return {
      {"type", "exception"}, {"name", name}, {"value", to_utf8(value)}, {"traceback", traceback}};
}

// Keeps only the members that an output of that type has.
std::optional<json::object> output_in(json::object message) {
  const std::string type = text_at(&message, "type");
  if (type == "stdout" || type == "stderr")
    return json::object{{"type", type}, {"text", text_at(&message, "text")}};
  if (type == "error")
    return error_output(text_at(&message, "name"), text_at(&message, "value"),
                        text_at(&message, "traceback"));
  if (type != "result" || object_at(&message, "data") == nullptr) return std::nullopt;
  json::object output{{"type", type}, {"main", flag_at(&message, "main")}};
  output["data"] = std::move(message["data"]);
  return output;
}

void wake_when_cancelled(const std::shared_ptr<Kernel>& kernel, Cancellation* cancellation) {
  cancellation->when_cancelled([weak = std::weak_ptr(kernel)] {
    if (const auto same = weak.lock()) same->changed().notify();
  });
}

// Passes a cell's outputs on until it has ended, and fills in the result.
Task<Result<>> follow_cell(std::shared_ptr<Kernel> kernel, const Cell* cell,
                           Cancellation* cancellation, const OutputSink* sink, CellResult* result) {
  std::optional<Timer> deadline;
  if (cell->timeout_ms > 0)
    deadline.emplace(kernel->loop(), std::chrono::milliseconds(cell->timeout_ms), [&] {
      result->timed_out = kernel->is_busy();
      kernel->interrupt();
    });
  std::optional<json::object> error;
  for (bool is_done = false; !is_done && !cancellation->cancelled();) {
    std::optional<json::object> message = kernel->take_message();
    const std::string type = message ? text_at(&*message, "type") : "";
    result->lost_kernel = !message && kernel->ended_because();
    is_done = type == "done" || result->lost_kernel;
    if (type == "done") result->count = count_at(&*message, "count");
    if (type == "remark" && result->remarks.size() < 16)
      result->remarks.push_back(printable(excerpt(text_at(&*message, "text"), 300)));
    std::optional<json::object> output = message ? output_in(std::move(*message)) : std::nullopt;
    if (type == "error") {
      error = std::move(output);
    } else if (output) {
      co_await (*sink)(std::move(*output));
    } else if (!message && !is_done) {
      co_await kernel->changed().wait();
    }
  }
  if (cancellation->cancelled()) kernel->abandon();
  CARREL_CO_CHECK(cancellation->check());
  const std::string cause = kernel->ended_because().value_or("");
  const std::string loss = concat("the kernel has ended, because ",
                                  cause.empty() ? "its context was restarted or removed" : cause,
                                  "; its variables are gone, and the next cell gets a new kernel");
  if (result->timed_out) {
    error = error_output("TimeoutError",
                         concat("the cell was interrupted after ",
                                format_duration(std::chrono::milliseconds(cell->timeout_ms)), "; ",
                                result->lost_kernel ? loss : "its variables are kept"),
                         error ? text_at(&*error, "traceback") : "");
  } else if (result->lost_kernel) {
    error = error_output("KernelDied", loss);
  }
  result->has_error = error.has_value();
  if (error) co_await (*sink)(std::move(*error));
  co_return Result<>();
}

}  // namespace

Cells::Cells(ConversationServices& services, size_t pool_size)
    : services_(services), warm_(services.deps.loop, services.deps.runtime, pool_size) {
  services.factory.take_warm = [this](const MachineSpec& wanted, const ResolvedSpec& spec) {
    return warm_.take(wanted, spec);
  };
}

Result<> Cells::check_available(const Image& image) const {
  if (is_interpreter_installed(services_.deps.bundles) ||
      has_own_kernel(services_.deps.images, image))
    return {};
  return fail(Code::tool_unavailable, "there is no kernel to run code in",
              std::string(kInstallHint));
}

// Returns the bundle's folder, or an empty one if it is not installed.
Task<Result<std::string>> Cells::attach_bundle(SandboxHandle* sandbox) {
  LiveSandbox& guest = *sandbox->guest();
  const std::string folder = interpreter_folder();
  const auto is_interpreter = [](const BundleState& each) {
    return each.key == kInterpreterBundle && each.content;
  };
  const Mutex::Lock lock = co_await sandbox->edits().lock();
  if (std::ranges::any_of(guest.origin().bundles.all(), is_interpreter) ||
      guest.has_attached_bundle(folder))
    co_return folder;
  if (!is_interpreter_installed(services_.deps.bundles)) co_return "";
  const std::string key(kInterpreterBundle);
  const BundleReference reference = interpreter_reference();
  const BundleState state = co_await services_.deps.bundles.resolve_one(key, reference);
  if (!state.content)
    co_return fail(Code::tool_unavailable,
                   "the interpreter cannot be used, because " + state.reason,
                   std::string(kInstallHint));
  CARREL_CO_CHECK(co_await guest.attach_bundle(state.content, folder));
  co_return folder;
}

Task<> Cells::admit(ConversationKey key, std::shared_ptr<Budgets::Lease> room, Kernel* kernel,
                    size_t total, size_t more) {
  constexpr auto kWorkOfByte = std::chrono::nanoseconds(8);
  constexpr size_t kUnbudgeted = size_t{256} << 10U;
  // The outputs as lines, as values, and in the response.
  constexpr size_t kRoomForOutputs = size_t{64} << 20U;
  co_await services_.budgets.pace_tenant(key.tenant, kWorkOfByte * static_cast<int64_t>(more));
  if (total <= kUnbudgeted || !room || room->amount() > 0) co_return;
  const Budgets::Patience while_wanted = [kernel] { return !kernel->is_abandoned(); };
  auto taken = co_await services_.budgets.room_for_bytes(key, kRoomForOutputs, while_wanted);
  if (taken) *room = std::move(*taken);
}

Task<> Cells::tell_of_loss(ConversationKey key, std::weak_ptr<LiveSandbox> guest,
                           std::string what) {
  const NoticeText text{Reason::processes_ended, what + " Its variables are gone.",
                        what +
                            " Its variables and imports are gone, and files are kept: run again "
                            "the cells that you need."};
  co_await services_.registry.add_notice_if_running(std::move(key), std::move(guest), text);
}

Kernel::Hooks Cells::hooks_for(const SandboxHandle& sandbox, const Context& context) {
  const std::weak_ptr<LiveSandbox> guest = sandbox.guest();
  return {.is_frozen = [guest] { return !guest.expired() && guest.lock()->freezer; },
          .on_end =
              [this, guest, key = sandbox.key(), id = context.id](const Kernel& kernel) {
                const std::shared_ptr<LiveSandbox> live = guest.lock();
                // The end of a whole sandbox has its own notice.
                if (!live || !live->alive()) return;
                const std::string cause = kernel.ended_because().value_or("");
                if (!cause.empty() && kernel.has_run_cells && !key.id.empty())
                  live->loop().spawn(tell_of_loss(key, guest,
                                                  concat("The kernel of the context ", quote(id),
                                                         " has ended, because ", cause, ".")));
              }};
}

Task<Result<>> Cells::ensure_kernel(Sandbox sandbox, std::shared_ptr<Context> context,
                                    Cancellation* cancellation) {
  // An earlier cell may still be on its way to an end, after its caller has gone.
  if (const std::shared_ptr<Kernel> earlier = context->kernel) {
    wake_when_cancelled(earlier, cancellation);
    while (earlier->is_busy() && !cancellation->cancelled()) co_await earlier->changed().wait();
    if (!earlier->ended_because()) co_return cancellation->check();
    context->owes_remark = context->owes_remark || earlier->has_run_cells;
    context->kernel.reset();
  }
  CARREL_CO_TRY(const std::string bundle, co_await attach_bundle(sandbox.get()));
  CARREL_CO_CHECK(cancellation->check());
  if (context->is_removed)
    co_return fail(Code::not_found, concat("the context ", quote(context->id), " was removed"));
  const ContextSettings& settings = context->settings;
  const Command command = sandbox
                              ->execution_of({.directory = "/",
                                              .variables = settings.variables,
                                              .user = settings.user,
                                              .may_sudo = !sandbox->environment().is_rented()})
                              .command;
  const auto warm = sandbox->guest()->attachment<WarmKernel>();
  std::shared_ptr<Kernel> kernel;
  if (warm && settings.language == "python" && settings.user == User::user &&
      sandbox->enforcer().in_force().mounts.empty())
    kernel = std::exchange(warm->kernel, nullptr);
  if (!kernel || kernel->ended_because())
    kernel = Kernel::start(sandbox->loop(), sandbox->guest()->link(), command, settings.language,
                           bundle, false);
  kernel->hooks = hooks_for(*sandbox, *context);
  context->kernel = kernel;

  json::object variables;
  for (const std::string& each : command.variables) {
    const size_t equals = each.find('=');
    variables[to_utf8(each.substr(0, equals))] = to_utf8(each.substr(equals + 1));
  }
  const bool is_restart = std::exchange(context->is_restarted, false);
  const bool is_default = context->id == settings.language;
  // The marker of a default context tells of its loss, also across a sleep.
  context->owes_remark = context->owes_remark && !is_restart && !is_default;
  json::object begin;
  begin["begin"] = json::object{{"directory", to_utf8(settings.directory)},
                                {"variables", std::move(variables)},
                                {"marker", is_default ? concat(kCellMarkers, context->id) : ""},
                                {"is_restart", is_restart}};
  kernel->request(begin);
  wake_when_cancelled(kernel, cancellation);
  const Timer deadline(sandbox->loop(), kLongestKernelStart,
                       [&kernel] { kernel->end("it took over a minute"); });
  while (kernel->is_busy() && !cancellation->cancelled()) co_await kernel->changed().wait();
  if (kernel->is_busy()) kernel->end("");
  if (!kernel->ended_because()) co_return Result<>();
  CARREL_CO_CHECK(cancellation->check());
  if (kernel->ended_because().value_or("").empty())
    co_return fail(Code::conflict, "the context was restarted or removed while its kernel started",
                   "nothing was run; try again");
  // A language that has no kernel must not stay listed, nor count towards the limit.
  if (!context->owes_remark && !is_restart && context->queue.size() == 1)
    std::ignore = remove_context(*sandbox, context->id);
  if (const auto said = kernel->take_message(); said && text_at(&*said, "type") == "refused")
    co_return fail(Code::invalid_request, printable(excerpt(text_at(&*said, "text"), 600)),
                   "nothing was run");
  co_return fail(
      Code::tool_unavailable,
      "the kernel did not start, because " + kernel->ended_because().value_or(""),
      bundle.empty()
          ? std::string(kInstallHint)
          : "nothing was run; the interpreter needs an image with glibc, and 200 MiB of memory");
}

Task<Result<CellResult>> Cells::run(Sandbox sandbox, Cell cell, Cancellation* cancellation,
                                    OutputSink sink, std::function<Task<>()> on_start) {
  CARREL_CO_CHECK(check_cell(cell));
  CARREL_CO_TRY(const auto context, cell.context.empty()
                                        ? add_context(*sandbox, cell.settings, true)
                                        : find_context(*sandbox, cell.context));
  // A caller that waits behind another cell must not take the wait for a server that hangs.
  ContextLock lock(context);
  const bool is_queued = !lock.is_held() && context->kernel && context->kernel->has_run_cells;
  if (on_start && is_queued) co_await on_start();
  CARREL_CO_CHECK(co_await lock.wait(cancellation, cell.timeout_ms));
  CARREL_CO_CHECK(co_await ensure_kernel(sandbox, context, cancellation));
  const std::shared_ptr<Kernel> kernel = context->kernel;
  CellResult result{.context = context->id};
  if (std::exchange(context->owes_remark, false))
    result.remarks.emplace_back("this is a new kernel: the variables of earlier cells are gone");

  EventLog& event_log = services_.deps.event_log;
  DenialTracker& tracker = sandbox->enforcer().denial_tracker();
  const std::string call = random_id();
  event_log.record(sandbox->key(), "command",
                   Details()
                       .add("command", command_line({.argv = {"-c", cell.code}, .in_shell = true}))
                       .add("language", context->settings.language)
                       .add("user", context->settings.user == User::root ? "root" : "user")
                       .add("terminal", false)
                       .add("call", call)
                       .append(asked_by(sandbox->principal().who)));
  tracker.begin(kernel->channel(), call, true, !sandbox->principal().is_agent);
  sandbox->enforcer().overlay_sync().note_use();
  kernel->hooks.admit = [this, key = sandbox->key(), room = std::weak_ptr(result.room),
                         same = kernel.get()](size_t total, size_t more) {
    return admit(key, room.lock(), same, total, more);
  };
  json::object variables;
  for (const auto& [name, value] : cell.variables) variables[name] = value;
  const Clock::time_point began = Clock::now();
  kernel->has_run_cells = true;
  kernel->request({{"code", cell.code}, {"variables", std::move(variables)}});
  if (on_start && !is_queued) co_await on_start();
  uint64_t pictures = 0;
  const OutputSink keeping_pictures = [&](json::object output) {
    if (RecentPictures::take(*sandbox->guest(), call, output)) ++pictures;
    return sink(std::move(output));
  };
  Result<> followed = co_await follow_cell(kernel, &cell, cancellation, &keeping_pictures, &result);
  if (!sandbox->alive())
    followed =
        fail(Code::sandbox_lost, "the sandbox ended during the cell", "its variables are gone");
  result.duration_ms = static_cast<uint64_t>((Clock::now() - began) / std::chrono::milliseconds(1));
  result.denials = tracker.end(kernel->channel());
  Details ending = Details().add("call", call);
  if (pictures > 0) ending.add("pictures", pictures);
  event_log.record(sandbox->key(), "exit",
                   !followed ? ending.add("error", followed.error().message)
                             : ending.add("exit_code", result.has_error ? 1 : 0)
                                   .add("timed_out", result.timed_out)
                                   .add("oom_killed", false)
                                   .add("duration_ms", result.duration_ms));
  CARREL_CO_CHECK(followed);
  std::ranges::move(result.denials.remarks(), std::back_inserter(result.remarks));
  const std::vector<std::string> of_git = co_await sandbox->settle();
  std::ranges::copy(of_git, std::back_inserter(result.remarks));
  co_return result;
}

Task<Result<ContextView>> Cells::create_context(Sandbox sandbox, ContextSettings settings,
                                                Cancellation* cancellation) {
  CARREL_CO_TRY(const auto context, add_context(*sandbox, std::move(settings), false));
  const ContextLock lock(context);
  const Result<> started = co_await ensure_kernel(sandbox, context, cancellation);
  if (!started) std::ignore = remove_context(*sandbox, context->id);
  CARREL_CO_CHECK(started);
  co_return ContextView{context->id, context->settings.language, context->settings.directory};
}

Task<Result<>> Cells::restart_context(Sandbox sandbox, std::string id, Cancellation* cancellation) {
  CARREL_CO_TRY(const auto context, find_context(*sandbox, id));
  context->is_restarted = true;
  if (context->kernel) context->kernel->end("");
  ContextLock lock(context);
  CARREL_CO_CHECK(co_await lock.wait(cancellation));
  co_return co_await ensure_kernel(sandbox, context, cancellation);
}

}  // namespace carrel::cells
