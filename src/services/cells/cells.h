#pragma once

#include "services/cells/contexts.h"
#include "services/cells/warm_kernels.h"
#include "services/conversations/conversation_services.h"

namespace carrel::cells {

// The media types of the data behind a table and a chart.
inline constexpr std::string_view kTableType = "application/vnd.carrel.table+json";
inline constexpr std::string_view kChartType = "application/vnd.carrel.chart+json";

struct Cell {
  std::string code;
  // Empty for the default context of the language, which is made at its first use.
  std::string context;
  ContextSettings settings;
  // These hold for this cell alone.
  std::vector<std::pair<std::string, std::string>> variables;
  // Zero for none.
  uint64_t timeout_ms = 0;
};

struct CellResult {
  std::string context;
  // The kernel's number for the cell, or zero.
  uint64_t count = 0;
  bool has_error = false;
  bool timed_out = false;
  bool lost_kernel = false;
  uint64_t duration_ms = 0;
  // What the caller must be told besides the outputs, the denials among it.
  std::vector<std::string> remarks;
  Denials denials;
  // The outputs' share of the daemon's memory.
  std::shared_ptr<Budgets::Lease> room = std::make_shared<Budgets::Lease>();
};

// Takes {"type": "stdout" or "stderr", "text"}, {"type": "result", "main", "data"}, or
// {"type": "exception", "name", "value", "traceback"}.
using OutputSink = std::function<Task<>(json::object output)>;

// Runs code in Jupyter kernels inside sandboxes.
class Cells {
 public:
  using Sandbox = std::shared_ptr<SandboxHandle>;

  Cells(ConversationServices& services, size_t pool_size);

  // Fails, with the remedy, if a new sandbox on that image would have no kernel.
  Result<> check_available(const Image& image) const;

  // A cell that fails is a result, whose last output is an exception. Cancelling interrupts the
  // cell. `on_start` runs once the cell has begun, or is waiting for another.
  Task<Result<CellResult>> run(Sandbox sandbox, Cell cell, Cancellation* cancellation,
                               OutputSink sink, std::function<Task<>()> on_start = {});

  Task<Result<ContextView>> create_context(Sandbox sandbox, ContextSettings settings,
                                           Cancellation* cancellation);
  Task<Result<>> restart_context(Sandbox sandbox, std::string id, Cancellation* cancellation);

  void check_time() { warm_.check_time(); }
  void close() { warm_.close(); }

 private:
  // The caller must hold the context's lock.
  Task<Result<>> ensure_kernel(Sandbox sandbox, std::shared_ptr<Context> context,
                               Cancellation* cancellation);
  Task<Result<std::string>> attach_bundle(SandboxHandle* sandbox);
  Kernel::Hooks hooks_for(const SandboxHandle& sandbox, const Context& context);
  Task<> admit(ConversationKey key, std::shared_ptr<Budgets::Lease> room, Kernel* kernel,
               size_t total, size_t more);
  Task<> tell_of_loss(ConversationKey key, std::weak_ptr<LiveSandbox> guest, std::string what);

  ConversationServices& services_;
  WarmKernels warm_;
};

}  // namespace carrel::cells
