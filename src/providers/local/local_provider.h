#pragma once

#include <array>
#include <deque>

#include "providers/local/cgroups.h"
#include "providers/local/disks.h"
#include "providers/local/host_image.h"
#include "providers/local/launcher_client.h"
#include "providers/local/local_machine.h"
#include "providers/provider.h"

namespace carrel::local {

struct Settings {
  // An absolute path.
  std::string folder;
  // The daemon's lock. The launcher shares it, so a new daemon waits until the old sandboxes are
  // gone.
  int lock = -1;
  size_t pool_size = 0;
  bool pass_descriptors = true;
};

// Sandboxes on this machine's kernel.
class LocalProvider final : public Provider {
 public:
  LocalProvider(Loop& loop, Settings settings);

  // Sweeps up after an earlier daemon and starts the launcher. A failure is kept as the answer to
  // every request, because the daemon must still be there to explain it.
  Task<> open(std::set<std::string> disks_in_use);
  // Ends every machine, and returns when no process or cgroup is left.
  Task<> close();

  Result<> check(const Environment& environment) const override;
  Task<Result<std::unique_ptr<Machine>>> start(Keep keep, std::string disk) override;
  Task<Result<>> remove_disk(std::string disk) override;
  Task<std::vector<Finding>> diagnose() override;
  size_t pooled() const override;

 private:
  struct Pool {
    std::deque<std::unique_ptr<LocalMachine>> blanks;
    bool refill_due = false;
  };

  Result<> survey(const std::set<std::string>& disks_in_use);
  Task<Result<>> make_ready();
  Task<Result<>> start_launcher();
  Result<std::unique_ptr<LocalMachine>> launch(Keep keep, const std::string& disk);
  Pool& pool(Keep keep) { return pools_.at(static_cast<size_t>(keep)); }
  void schedule_refill(Keep keep);
  void refill(Keep keep);

  Loop& loop_;
  Settings settings_;
  Worker worker_;
  Disks disks_;
  MachineFacts facts_;
  std::optional<Error> unusable_;
  std::optional<Cgroups> cgroups_;
  std::optional<HostImage> host_image_;
  std::string image_;
  std::shared_ptr<LauncherClient> launcher_;
  Mutex getting_ready_;
  std::array<Pool, 2> pools_;
};

}  // namespace carrel::local
