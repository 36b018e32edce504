#pragma once

#include "backends/interface/runtime.h"
#include "backends/namespaces/cgroups.h"
#include "backends/namespaces/disks.h"
#include "backends/namespaces/host_image.h"
#include "backends/namespaces/launcher_client.h"
#include "backends/namespaces/local_machine.h"
#include "backends/namespaces/pools.h"
#include "backends/namespaces/source_locator.h"

namespace carrel::local {

struct Settings {
  // The absolute path of the folder that holds the sandboxes' files.
  std::string folder;
  // The descriptor of the daemon's lock file. The launcher shares the lock, so a new daemon waits
  // until the old sandboxes are gone.
  int lock = -1;
  size_t pool_size = 0;
  bool pass_descriptors = true;
  bool is_on_demand = false;
};

// A MachineSpec whose bundles have been resolved to folders under Settings::folder.
struct LocalSpec {
  Keep keep = Keep::discard;
  std::string disk;
  std::shared_ptr<const Image> image;
  std::vector<BundleMount> bundles;
  std::optional<uint64_t> disk_bytes;
  std::string owner;
  Account user = default_account();
  std::optional<std::vector<BuildMount>> build;
};

// Runs sandboxes in Linux namespaces on this machine's kernel.
class NamespaceBackend final : public Runtime {
 public:
  NamespaceBackend(Loop& loop, Settings settings);

  // Cleans up after an earlier daemon and starts the launcher. A failure is reported to later
  // requests instead of being returned, because the daemon must keep running to explain it.
  Task<> open(std::set<std::string> disks_in_use);
  // Ends every machine, and returns when no process or cgroup is left.
  Task<> close();

  // Ends the pooled blank machines that use the image or bundle.
  void forget(const Image& image) { pools_.forget(image); }
  void forget(const Bundle& bundle) { pools_.forget(bundle); }

  Result<> check(const Environment& environment, const Image& image) const override;
  Limits limits_of(const Environment& environment) const override;
  Result<> check_ready() const override;
  bool is_disk_nearly_full() const override;
  bool has_flooded_disk(const std::string& tenant) const override;
  Task<Result<std::vector<MountSource>>> locate(const Boundary* boundary,
                                                bool is_attached) override;
  Task<Result<std::unique_ptr<Machine>>> start(MachineSpec spec) override;
  Task<Result<std::unique_ptr<Machine>>> start(LocalSpec spec);
  DiskStore& disks() { return disks_; }
  Task<std::vector<Finding>> diagnose() override;
  size_t pooled() const override { return pools_.waiting(); }

 private:
  Result<> survey(const std::set<std::string>& disks_in_use);
  Task<Result<>> make_ready();
  Task<Result<std::unique_ptr<LocalMachine>>> take_or_launch(LocalSpec spec);
  Task<Result<>> start_launcher();
  Result<std::unique_ptr<LocalMachine>> launch(SandboxLayout sandbox_layout,
                                               std::shared_ptr<Fd> volume);

  Loop& loop_;
  Settings settings_;
  Worker worker_;
  Disks disks_;
  SourceLocator locator_{loop_, settings_.folder, disks_.overlays().watches()};
  MachineFacts facts_;
  std::optional<Error> unusable_;
  std::optional<Cgroups> cgroups_;
  std::optional<HostImage> host_image_;
  std::string image_;
  std::shared_ptr<LauncherClient> launcher_;
  Mutex getting_ready_;
  // Made once the daemon is in its final cgroup.
  std::optional<Watchdog> watchdog_;
  Pools pools_;
};

}  // namespace carrel::local
