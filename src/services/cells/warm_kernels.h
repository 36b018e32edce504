#pragma once

#include <list>

#include "services/cells/kernel.h"
#include "services/conversations/sandbox_factory.h"

namespace carrel::cells {

// The kernel that a sandbox was started with, until its first Python context takes it.
struct WarmKernel : LiveSandbox::Attachment {
  std::shared_ptr<Kernel> kernel;
};

// Blank machines in which a Python kernel is running, for new conversations that have the
// interpreter's bundle. Each is used once, and there are none until one has been asked for.
class WarmKernels {
 public:
  WarmKernels(Loop& loop, Runtime& runtime, size_t size)
      : loop_(loop), runtime_(runtime), size_(size) {}

  std::optional<WarmMachine> take(const MachineSpec& wanted, const ResolvedSpec& spec);
  // Call this at a steady interval.
  void check_time();
  void close() {
    size_ = 0;
    pools_.clear();
  }

 private:
  struct Waiting {
    std::shared_ptr<Machine> machine;
    std::shared_ptr<Link> link;
    std::shared_ptr<Kernel> kernel;
  };
  struct Pool {
    Pool(MachineSpec given, Command driver) : spec(std::move(given)), command(std::move(driver)) {}
    Pool(const Pool&) = delete;
    Pool& operator=(const Pool&) = delete;
    ~Pool();

    MachineSpec spec;
    Command command;
    std::deque<Waiting> waiting;
    Clock::time_point used;
    std::optional<Timer> refill;
    bool is_filling = false;
  };

  Task<> fill(std::shared_ptr<Pool> pool);

  Loop& loop_;
  Runtime& runtime_;
  size_t size_;
  // The most recently used comes first.
  std::list<std::shared_ptr<Pool>> pools_;
};

}  // namespace carrel::cells
