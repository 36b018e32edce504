#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "lib/async/loop.h"
#include "model/plan/diagnosis.h"
#include "model/plan/mount_plan.h"
#include "model/plan/plan.h"
#include "protocol/change_calls.h"

namespace carrel {

// What has been done to a machine's processes for want of a resource.
struct Kills {
  // Grows each time.
  uint64_t count = 0;
  // Of the latest time. It completes "because".
  std::string cause;
  bool is_for_memory = false;
  bool ended_machine = false;
};

// A place where a guest runs. Destroying this object ends the machine, without waiting for its
// processes to exit.
class Machine {
 public:
  Machine() = default;
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  virtual ~Machine() = default;

  // Returns the only byte stream to the guest. Call this once.
  virtual Fd take_stream() = 0;
  virtual bool passes_descriptors() const = 0;

  // The name of this machine's disk. A later machine gets the same files by giving it as
  // MachineSpec::disk.
  virtual std::string disk() const = 0;
  // Makes the disk outlast the machine. Without this call, the files of a machine that started
  // blank are deleted when it ends. The disk is recorded before any command can write to it, so a
  // broken link cannot lose track of files.
  virtual Task<Result<>> keep_disk() = 0;
  // For a machine that was started without MachineSpec::owner.
  virtual void set_owner(const std::string& /*owner*/) {}

  // Applies `limits` to the machine, including the processes that are already running.
  virtual Task<Result<>> enforce(Limits limits) = 0;

  // These two are empty for a remote machine.
  virtual Kills watchdog_kills() const { return {}; }
  virtual uint64_t count_oom_kills() const { return 0; }

  // Mounts a host path in the machine. The guest must already have sent its greeting.
  virtual Task<Result<>> mount(MountPlan plan) = 0;

  // Lets root write in every folder of the host's /usr.
  virtual Task<Result<>> open_usr() { co_return Result<>(); }
  // The same for the folders that were in use then, at which the kernel does not look again. This
  // covers any mount beneath /usr.
  virtual Task<Result<>> reopen_usr() { co_return Result<>(); }

  // Has `listener` told of each entry that is made or written in the host's `folders`, until the
  // next call or the machine's end. An empty name stands for any entry.
  using FolderListener = std::function<void(std::string_view name, bool is_folder)>;
  virtual void watch_folders(const std::vector<std::string>& /*folders*/,
                             const FolderListener& /*listener*/) {}

  // These three concern overlays, which a machine without mounts never has.

  // Has the launcher perform a RefreshPlan, and returns its reply.
  virtual Task<Result<Refreshed>> refresh(std::vector<OverlayMount> /*overlays*/) {
    co_return Refreshed();
  }
  virtual Task<bool> has_written_to(std::vector<OverlayMount> /*overlays*/) { co_return false; }
  // This also works once the machine has ended.
  virtual Task<Result<wire::ChangeReport>> on_changes(wire::ChangesCall /*call*/) {
    co_return wire::ChangeReport();
  }

  // Makes a bundle available at `target`, read-only. This is for bundles that the environment does
  // not list, such as a harness.
  virtual Task<Result<>> attach(std::string digest, std::string target) = 0;
  // Sets what to do if the machine's provider is about to stop it: the sandbox must then be ended.
  // `cause` reads well after the word "because".
  using StopHandler = std::function<void(const std::string& cause)>;
  // NOLINTNEXTLINE(performance-unnecessary-value-param): an override keeps it.
  virtual void before_forced_stop(StopHandler /*handler*/) {}
  virtual void end() = 0;
  // Waits until none of the machine's processes is left. Returns a description of how the machine
  // ended, or an error if it never started.
  virtual Task<Result<std::string>> ended() = 0;
};

struct MachineSpec {
  Keep keep = Keep::discard;
  // The name of an existing disk to start on. Empty for a blank machine.
  std::string disk;
  std::shared_ptr<const Image> image;
  ResolvedBundles bundles;
  Limits limits;
  // Unset for the local provider.
  std::optional<ProviderSettings> remote;
  // TENANT/CONVERSATION
  std::string owner;
  Account user = default_account();
  std::optional<std::vector<BuildMount>> build;
};

// Starts machines. A DiskStore manages the files that they leave.
class Runtime {
 public:
  Runtime() = default;
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  virtual ~Runtime() = default;

  // Fails unless everything that the environment asks for can be enforced. Allocates no resources.
  virtual Result<> check(const Environment& environment, const Image& image) const = 0;

  // The environment's limits, with the defaults for those that it leaves out. A remote machine's
  // defaults are not known here.
  virtual Limits limits_of(const Environment& environment) const { return environment.limits; }

  // Examines the host source of each of the boundary's mounts, and returns the results in the order
  // of the mounts. With `is_attached`, the results may lack repositories that are stray and new.
  virtual Task<Result<std::vector<MountSource>>> locate(const Boundary* boundary,
                                                        bool is_attached) = 0;

  virtual Task<Result<std::unique_ptr<Machine>>> start(MachineSpec spec) = 0;

  virtual Task<std::vector<Finding>> diagnose() = 0;
  // Fails if no sandbox could start now. This is cheap.
  virtual Result<> check_ready() const { return {}; }
  // This is cheap too.
  virtual bool is_disk_nearly_full() const { return false; }
  // Whether it is so, and the tenant's sandboxes have been stopped several times for filling it.
  virtual bool has_flooded_disk(const std::string& /*tenant*/) const { return false; }
  // The number of blank machines that were started ahead of time and are still unused.
  virtual size_t pooled() const = 0;
};

}  // namespace carrel
