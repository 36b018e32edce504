#pragma once

#include <list>

#include "sandbox/sandbox_handle.h"
#include "services/cells/kernel.h"

namespace carrel::cells {

// What a new kernel starts with. `variables` are NAME=VALUE, on top of the sandbox's own.
struct ContextSettings {
  std::string language;
  std::string directory{kStartDirectory};
  std::vector<std::string> variables;
  User user = User::user;
};

// One kernel, with its variables and its directory. It lasts no longer than its sandbox.
struct Context {
  explicit Context(Loop& loop) : queue_changed(loop) {}

  std::string id;
  ContextSettings settings;
  // Null until its first use.
  std::shared_ptr<Kernel> kernel;
  // The first has the context to itself. See ContextLock.
  std::list<const void*> queue;
  Event queue_changed;
  // Its variables were lost, and its next cell has yet to say so.
  bool owes_remark = false;
  bool is_restarted = false;
  bool is_removed = false;
};

// A place in a context's queue. Unlike with a Mutex, a caller can give up waiting.
class ContextLock {
 public:
  explicit ContextLock(std::shared_ptr<Context> context);
  ContextLock(const ContextLock&) = delete;
  ContextLock& operator=(const ContextLock&) = delete;
  ~ContextLock();

  bool is_held() const { return context_->queue.front() == this; }
  // `timeout_ms` may be zero, for none.
  Task<Result<>> wait(Cancellation* cancellation, uint64_t timeout_ms = 0);

 private:
  std::shared_ptr<Context> context_;
};

struct ContextView {
  std::string id;
  std::string language;
  std::string directory;
};
json::object context_json(const ContextView& view);

std::unexpected<Error> no_such_context(std::string_view id);
// Wherever an id is taken, a language stands for its default context.
Result<std::shared_ptr<Context>> find_context(const SandboxHandle& sandbox, const std::string& id);
// With `is_default`, returns the language's default context if that exists.
Result<std::shared_ptr<Context>> add_context(const SandboxHandle& sandbox, ContextSettings settings,
                                             bool is_default);
std::vector<ContextView> list_contexts(const SandboxHandle& sandbox);
Result<> interrupt_context(const SandboxHandle& sandbox, const std::string& id);
Result<> remove_context(const SandboxHandle& sandbox, const std::string& id);

}  // namespace carrel::cells
