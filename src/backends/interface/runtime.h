#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "lib/async/loop.h"
#include "model/plan/diagnosis.h"
#include "model/plan/mount_plan.h"
#include "model/plan/plan.h"

namespace carrel {

// A place where a guest runs. Destroying the object ends it, without making the caller wait.
class Machine {
 public:
  Machine() = default;
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  virtual ~Machine() = default;

  // The one byte stream to the guest. It can be taken once.
  virtual Fd take_stream() = 0;
  virtual bool passes_descriptors() const = 0;

  // The name under which a later machine can have these files.
  virtual std::string disk() const = 0;
  // Until this is called, the files of a blank machine go when it ends.
  virtual Task<Result<>> keep_disk() = 0;

  // Holds for processes that run already too.
  virtual Task<Result<>> enforce(Limits limits) = 0;

  // Its guest must have greeted.
  virtual Task<Result<>> mount(MountPlan plan) = 0;

  // Read-only, for a bundle that is not the environment's: a harness.
  virtual Task<Result<>> attach(std::string digest, std::string target) = 0;
  virtual void end() = 0;
  // Returns once no process of it is left: how it ended, or an error if it never started.
  virtual Task<Result<std::string>> ended() = 0;
};

struct MachineSpec {
  Keep keep = Keep::discard;
  // Empty for a blank machine.
  std::string disk;
  std::shared_ptr<const Image> image;
  ResolvedBundles bundles;
  Limits limits;
  // Unset for the local provider.
  std::optional<ProviderSettings> remote;
};

// Starts machines. What becomes of their files afterwards is the business of a DiskStore.
class Runtime {
 public:
  Runtime() = default;
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  virtual ~Runtime() = default;

  // Whether all that the environment asks for can be enforced. Allocates nothing.
  virtual Result<> check(const Environment& environment, const Image& image) const = 0;

  // The source of each mount, in their order.
  virtual Task<Result<std::vector<MountSource>>> locate(const Boundary* boundary) = 0;

  virtual Task<Result<std::unique_ptr<Machine>>> start(MachineSpec spec) = 0;

  virtual Task<std::vector<Finding>> diagnose() = 0;
  // Blank machines that are waiting for a caller.
  virtual size_t pooled() const = 0;
};

}  // namespace carrel
