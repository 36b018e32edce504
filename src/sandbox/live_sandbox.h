#pragma once

#include <memory>
#include <typeindex>

#include "backends/interface/runtime.h"
#include "ipc/link.h"
#include "lib/base/signal.h"
#include "model/policy/authority.h"
#include "protocol/guest_calls.h"
#include "sandbox/boundary_enforcer.h"

namespace carrel {

// The caller on whose behalf a sandbox is used. Tool calls made by that caller's commands have the
// same authority.
struct Principal {
  Authority who;
  // A person can be asked for approvals.
  bool interactive = false;
  // True for a harness, and for commands that run on its behalf.
  bool is_agent = false;

  bool is_same(const Principal& other) const {
    return who.token == other.who.token && interactive == other.interactive &&
           is_agent == other.is_agent;
  }
};

// Waits for the guest's greeting. The machine ends with the link.
Task<Result<std::shared_ptr<Link>>> connect_to_guest(Loop* loop, std::shared_ptr<Machine> machine);

// A running sandbox, on any provider. Callers reach one only through a SandboxHandle.
class LiveSandbox {
 public:
  // Facts that are fixed for the sandbox's whole life.
  struct Origin {
    std::string tenant;
    int64_t generation = 0;
    std::shared_ptr<const Image> image;
    std::string image_name;
    std::optional<uint64_t> disk_bytes;
    Limits default_limits;
    ResolvedBundles bundles;
    std::optional<ProviderSettings> remote;
    Account user = default_account();
    std::vector<Service> services;
  };

  LiveSandbox(Loop& loop, std::shared_ptr<Machine> machine, std::shared_ptr<Link> link,
              Origin origin, const BoundaryEnforcer::Parts& enforcer_parts);
  LiveSandbox(const LiveSandbox&) = delete;
  LiveSandbox& operator=(const LiveSandbox&) = delete;
  ~LiveSandbox();

  // Puts a revision's limits and variables in force. BoundaryEnforcer applies its boundary.
  Task<Result<>> adopt(std::shared_ptr<const Environment> environment);
  // Mounts a bundle at `folder`, unless this function has already put it there.
  Task<Result<>> attach_bundle(std::shared_ptr<const Bundle> bundle, std::string folder);
  bool has_attached_bundle(const std::string& folder) const {
    return attached_bundles_.contains(folder);
  }
  // Lets the services save their state before end(). The first form does not wait for that.
  void begin_stopping_services();
  Task<> stop_services();
  bool is_stopping_services() const { return stopping_.has_value(); }
  // Whether its services can write files that outlast a throwaway.
  bool has_services_on_host_files() const;
  Task<> end(std::string cause);
  // Ends the sandbox after a short delay, even if others still hold it. The destructor does this
  // too.
  void release();
  // Renews the sandbox's lease. Its processes are frozen at `until`, unless the lease is renewed
  // again.
  void hold_until(Clock::time_point until);

  bool alive() const { return !link_->ended(); }
  const Origin& origin() const { return origin_; }
  const Environment& environment() const { return *environment_; }
  StartPoint start() const;
  // The limits in force, with the defaults.
  Limits limits() const;
  // The watchdog's and the kernel's together.
  Kills kills() const;
  bool has_untold_kills() const { return kills().count > told_kills; }
  // Why Carrel ended the sandbox, if it did.
  std::optional<std::string> ended_because() const;
  Machine& machine() const { return *machine_; }
  const std::shared_ptr<Machine>& shared_machine() const { return machine_; }
  BoundaryEnforcer& enforcer() const { return *enforcer_; }
  Link& link() const { return *link_; }
  Loop& loop() const { return loop_; }
  Mutex& edits() { return edits_; }

  // The guest is given these numbers in place of credentials. They start at 1.
  uint32_t number_of(const Principal& principal);
  std::shared_ptr<const Principal> principal(uint32_t number) const;
  // Makes everything that runs for `from` act for `to` from now on.
  void reassign(const Principal& from, const Principal& to);

  // The last reported difference between the sandbox and its environment.
  std::string told_difference;
  // The count of kills() that a notice has told of.
  uint64_t told_kills = 0;
  // What went wrong when its services started. Empty if nothing did.
  std::string service_failure;
  size_t open_shims = 0;
  // Set while the sandbox is paused.
  std::shared_ptr<Channel> freezer;
  Signal<> paused;

  // State that a higher layer keeps for as long as this sandbox lasts, one of each type.
  struct Attachment {
    Attachment() = default;
    Attachment(const Attachment&) = delete;
    Attachment& operator=(const Attachment&) = delete;
    virtual ~Attachment() = default;
  };
  template <std::derived_from<Attachment> T>
  void attach(std::shared_ptr<T> attachment) {
    attachments_[typeid(T)] = std::move(attachment);
  }
  // Null if there is none.
  template <std::derived_from<Attachment> T>
  std::shared_ptr<T> attachment() const {
    const auto found = attachments_.find(typeid(T));
    return found != attachments_.end() ? std::static_pointer_cast<T>(found->second) : nullptr;
  }

 private:
  std::map<std::type_index, std::shared_ptr<Attachment>> attachments_;
  Loop& loop_;
  std::shared_ptr<Machine> machine_;
  std::shared_ptr<Link> link_;
  std::shared_ptr<BoundaryEnforcer> enforcer_;
  Origin origin_;
  std::shared_ptr<const Environment> environment_;
  bool limits_in_doubt_ = false;
  bool is_released_ = false;
  std::optional<SideTask> stopping_;
  Mutex edits_;
  // The bundles that were attached later, such as harnesses, by their folder in the sandbox.
  std::map<std::string, std::shared_ptr<const Bundle>> attached_bundles_;
  std::vector<std::shared_ptr<Principal>> principals_;
};

}  // namespace carrel
