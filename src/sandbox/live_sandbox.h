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

// On whose behalf a sandbox is used. What a command of theirs asks of the tools is theirs too.
struct Principal {
  Authority who;
  // A person can be asked.
  bool interactive = false;
  // A harness, or what runs for one.
  bool is_agent = false;

  bool is_same(const Principal& other) const {
    return who.token == other.who.token && interactive == other.interactive &&
           is_agent == other.is_agent;
  }
};

// A running guest, on any provider. Callers reach one only through a Sandbox.
class LiveSandbox {
 public:
  // What holds for its whole life.
  struct Origin {
    std::string tenant;
    int64_t generation = 0;
    std::shared_ptr<const Image> image;
    std::string image_name;
    std::optional<uint64_t> disk_bytes;
    ResolvedBundles bundles;
    std::optional<ProviderSettings> remote;
  };

  static Task<Result<std::unique_ptr<LiveSandbox>>> connect(Loop* loop,
                                                            std::shared_ptr<Machine> machine,
                                                            Origin origin,
                                                            BoundaryEnforcer::Parts enforcer_parts);
  LiveSandbox(Loop& loop, std::shared_ptr<Machine> machine, std::shared_ptr<Link> link,
              Origin origin, const BoundaryEnforcer::Parts& enforcer_parts);
  LiveSandbox(const LiveSandbox&) = delete;
  LiveSandbox& operator=(const LiveSandbox&) = delete;
  ~LiveSandbox();

  // Puts a revision's limits and variables in force. Its boundary is the enforcer's.
  Task<Result<>> adopt(std::shared_ptr<const Environment> environment);
  Task<> end(std::string cause);
  // Ends it in a moment, whoever still holds it. The destructor does this too.
  void release();
  // Unless this is repeated, its processes stand still from then on.
  void hold_until(Clock::time_point until);

  bool alive() const { return !link_->ended(); }
  const Origin& origin() const { return origin_; }
  const Environment& environment() const { return *environment_; }
  Machine& machine() const { return *machine_; }
  BoundaryEnforcer& enforcer() const { return *enforcer_; }
  Link& link() const { return *link_; }
  Loop& loop() const { return loop_; }
  Mutex& edits() { return edits_; }

  // The guest is given these numbers in place of any credential. None is zero.
  uint32_t number_of(const Principal& principal);
  std::shared_ptr<const Principal> principal(uint32_t number) const;
  // From now on, all that runs for the one caller acts for the other.
  void reassign(const Principal& from, const Principal& to);

  // How it differed from its environment when that was last told.
  std::string told_difference;
  size_t open_shims = 0;
  // By the folder that each has been attached at.
  std::map<std::string, std::shared_ptr<const Bundle>> harnesses;
  // While it is paused.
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
  Mutex edits_;
  std::vector<std::shared_ptr<Principal>> principals_;
};

}  // namespace carrel
