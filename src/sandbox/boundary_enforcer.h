#pragma once

#include "backends/interface/runtime.h"
#include "egress/egress.h"
#include "ipc/link.h"
#include "sandbox/denial_tracker.h"
#include "sandbox/mount_set.h"
#include "sandbox/overlay_sync.h"

namespace carrel {

// Locates the sources of the boundary's mounts. Fails for a source that is missing, or that no
// sandbox may mount.
Task<Result<std::vector<MountSource>>> locate_for_use(Runtime* runtime, const Boundary* boundary,
                                                      bool is_attached = false);

// Enforces one sandbox's boundary: its mounts, its connections and its denials.
class BoundaryEnforcer : public std::enable_shared_from_this<BoundaryEnforcer> {
 public:
  struct Parts {
    EgressContext& egress_context;
    Runtime& runtime;
    EventLog& event_log;
    ConversationKey key;
    Narrowing narrowing;
  };

  static std::shared_ptr<BoundaryEnforcer> start(const Parts& parts,
                                                 std::shared_ptr<Machine> machine,
                                                 std::shared_ptr<Link> link);
  BoundaryEnforcer(const Parts& parts, std::shared_ptr<Machine> machine,
                   std::shared_ptr<Link> link);

  // Puts an environment and additions in force; a null or unset argument keeps the current value.
  // The environment's mounts apply only the first time. This also picks up changes that the host
  // has made to the mounts' sources, so every call on the sandbox starts with it. Pass `located` if
  // the sources have already been located.
  Task<Result<>> adopt(std::shared_ptr<const Environment> environment,
                       std::optional<std::vector<Addition>> additions,
                       const std::vector<MountSource>* located = nullptr);
  // Puts the environment's network rules in force, without checking the mounts' sources again.
  Task<Result<>> follow(std::shared_ptr<const Environment> environment);
  Task<Result<>> approve(Addition approved);
  // Has later commands trust the daemon's authority, so that a long one can be given a preset while
  // it runs.
  Task<Result<>> provide_authority();
  Task<Result<>> narrow(Narrowing narrowing, std::vector<Addition> additions);
  // False if `additions` would drop or conflict with a mount that the sandbox already has.
  bool can_adopt(const Boundary& declared, std::span<const Addition> additions) const;
  bool began_with(const std::vector<HostMount>& declared) const {
    return first_mounts_ == declared;
  }
  void when_called(std::function<void(const wire::ShimWaiting&)> action) {
    when_called_ = std::move(action);
  }

  // The newest revision that is in force.
  const std::shared_ptr<const Environment>& environment() const { return environment_; }
  // The boundary in force, with its mounts located.
  const Boundary& in_force() const { return *in_force_; }
  const std::vector<Addition>& additions() const { return additions_; }
  OverlaySync& overlay_sync() const { return *overlay_sync_; }
  DenialTracker& denial_tracker() { return denial_tracker_; }

  void end(const std::string& cause) { link_->end(ended_because_.emplace(cause)); }
  const std::optional<std::string>& ended_because() const { return ended_because_; }

 private:
  Result<Boundary> wanted_for(Boundary declared, std::span<const Addition> additions) const;
  // The caller of these two must hold `changing_`.
  Task<Result<>> renew_rules(std::shared_ptr<const Environment> environment);
  Task<Result<>> change(std::shared_ptr<const Environment> environment,
                        std::vector<Addition> additions, const std::vector<MountSource>* found,
                        const Addition* approved = nullptr);
  // Covers the presets from that index on.
  Task<> add_own_settings(Network* network, size_t first_preset);
  void put_in_force(Boundary boundary);
  // Empty if the connection cannot be carried.
  Fd relayed_socket_for(uint32_t dial);
  void take_note(wire::Frame frame);
  void take(const wire::HostDenied& denied);
  // Looks at the sources again, and ends the sandbox if its overlays cannot be as they must.
  static Task<> renew_overlays(std::shared_ptr<BoundaryEnforcer> self);
  void watch_sources(bool even_if_same);
  void take_host_change(std::string_view name, bool is_folder);
  // Guards what the host has made or replaced, as often as it goes on doing so.
  static Task<> follow_host(std::shared_ptr<BoundaryEnforcer> self);
  static Task<> open_usr(std::shared_ptr<BoundaryEnforcer> self);
  static Task<> restore_guards(std::shared_ptr<BoundaryEnforcer> self);

  EgressContext& egress_context_;
  Runtime& runtime_;
  std::shared_ptr<Machine> machine_;
  std::shared_ptr<Link> link_;
  DenialTracker denial_tracker_;
  std::shared_ptr<OverlaySync> overlay_sync_;
  std::shared_ptr<Egress> egress_;
  std::shared_ptr<const Environment> environment_;
  std::vector<Addition> additions_;
  std::string conversation_;
  Narrowing narrowing_;
  std::optional<std::vector<HostMount>> first_mounts_;
  std::function<void(const wire::ShimWaiting&)> when_called_;
  MountSet mounts_;
  std::shared_ptr<const Boundary> in_force_ = std::make_shared<Boundary>();
  Mutex changing_;
  std::optional<std::string> ended_because_;
  bool restoring_ = false;
  bool wants_authority_ = false;
  uint64_t usr_requests_ = 0;
  bool is_renewal_waiting_ = false;
  bool has_host_changed_ = false;
  bool has_new_folder_ = false;
  bool is_following_host_ = false;
  size_t relayed_count_ = 0;
};

}  // namespace carrel
