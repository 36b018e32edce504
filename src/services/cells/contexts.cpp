#include "services/cells/contexts.h"

#include "lib/base/text.h"

namespace carrel::cells {
namespace {

constexpr size_t kMostContexts = 16;

struct Contexts : LiveSandbox::Attachment {
  std::vector<std::shared_ptr<Context>> all;
};

Result<std::string> language_named(std::string_view given) {
  std::string name = lower_case(given);
  for (const auto& [alias, language] : {std::pair{"", "python"},
                                        {"py", "python"},
                                        {"python3", "python"},
                                        {"js", "javascript"},
                                        {"ts", "typescript"},
                                        {"sh", "bash"}}) {
    if (name == alias) return language;
  }
  if (is_plain_name(name)) return name;
  return fail(Code::invalid_request, concat(quote(given), " is not the name of a language"),
              "give python, bash, javascript, typescript, or the name of a kernel of the image");
}

}  // namespace

ContextLock::ContextLock(std::shared_ptr<Context> context) : context_(std::move(context)) {
  context_->queue.push_back(this);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
ContextLock::~ContextLock() {
  context_->queue.remove(this);
  context_->queue_changed.notify();
}

Task<Result<>> ContextLock::wait(Cancellation* cancellation, uint64_t timeout_ms) {
  if (is_held()) co_return Result<>();
  cancellation->when_cancelled([weak = std::weak_ptr(context_)] {
    if (const auto same = weak.lock()) same->queue_changed.notify();
  });
  std::optional<Clock::time_point> deadline;
  if (timeout_ms > 0) deadline = Clock::now() + std::chrono::milliseconds(timeout_ms);
  while (!is_held() && !cancellation->cancelled()) {
    if (deadline && Clock::now() >= *deadline)
      co_return fail(Code::conflict, "an earlier cell of this context is still running",
                     "nothing was run; wait for it, or interrupt or restart the context");
    co_await context_->queue_changed.wait_until(deadline);
  }
  co_return cancellation->check();
}

std::unexpected<Error> no_such_context(std::string_view id) {
  return fail(Code::not_found, concat("there is no context ", quote(id)),
              "a context ends when its sandbox sleeps or restarts, and its variables with it: make "
              "another");
}

Result<std::shared_ptr<Context>> find_context(const SandboxHandle& sandbox, const std::string& id) {
  if (const auto known = sandbox.guest()->attachment<Contexts>()) {
    const auto found = std::ranges::find(known->all, language_named(id).value_or(id), &Context::id);
    if (found != known->all.end()) return *found;
  }
  return no_such_context(id);
}

Result<std::shared_ptr<Context>> add_context(const SandboxHandle& sandbox, ContextSettings settings,
                                             bool is_default) {
  CARREL_TRY(settings.language, language_named(settings.language));
  CARREL_CHECK(check_path(settings.directory));
  if (auto found = find_context(sandbox, settings.language); found && is_default) return found;
  LiveSandbox& guest = *sandbox.guest();
  if (!guest.attachment<Contexts>()) guest.attach(std::make_shared<Contexts>());
  std::vector<std::shared_ptr<Context>>& all = guest.attachment<Contexts>()->all;
  if (all.size() == kMostContexts)
    return fail(Code::too_large, concat("a sandbox can have ", kMostContexts, " contexts"),
                "remove one");
  auto context = all.emplace_back(std::make_shared<Context>(sandbox.loop()));
  context->id = is_default ? settings.language : random_id();
  settings.directory = guest.start().resolve(settings.directory);
  context->settings = std::move(settings);
  return context;
}

json::object context_json(const ContextView& view) {
  return {{"id", view.id}, {"language", view.language}, {"cwd", to_utf8(view.directory)}};
}

std::vector<ContextView> list_contexts(const SandboxHandle& sandbox) {
  std::vector<ContextView> views;
  if (const auto known = sandbox.guest()->attachment<Contexts>()) {
    for (const auto& each : known->all)
      views.push_back({each->id, each->settings.language, each->settings.directory});
  }
  return views;
}

Result<> interrupt_context(const SandboxHandle& sandbox, const std::string& id) {
  CARREL_TRY(const auto context, find_context(sandbox, id));
  if (context->kernel && context->kernel->has_run_cells) context->kernel->interrupt();
  return {};
}

Result<> remove_context(const SandboxHandle& sandbox, const std::string& id) {
  CARREL_TRY(const auto context, find_context(sandbox, id));
  context->is_removed = true;
  std::erase(sandbox.guest()->attachment<Contexts>()->all, context);
  if (context->kernel) context->kernel->end("");
  return {};
}

}  // namespace carrel::cells
