#pragma once

#include "conversations/ledger.h"
#include "egress/egress.h"
#include "loop/link.h"
#include "providers/provider.h"

namespace carrel {

// Keeps one sandbox's boundary: its mounts, its connections and its denials.
class Warden : public std::enable_shared_from_this<Warden> {
 public:
  struct Parts {
    Outside& outside;
    Journal& journal;
    ConversationKey key;
  };
  // By target.
  using Sources = std::map<std::string, MountSource>;

  static std::shared_ptr<Warden> start(const Parts& parts, std::shared_ptr<Machine> machine,
                                       std::shared_ptr<Link> link);
  Warden(const Parts& parts, std::shared_ptr<Machine> machine, std::shared_ptr<Link> link);

  // The environment's mounts count only the first time. `sources` must have those that are new.
  // Without an environment, or additions, it keeps those that it has.
  Task<Result<>> adopt(std::shared_ptr<const Environment> environment,
                       std::optional<std::vector<Addition>> additions, Sources sources);
  // False if that would take the place of a mount that it has.
  bool can_adopt(const Boundary& declared, std::span<const Addition> additions) const;
  // True once for each other set of mounts that an environment has.
  bool falls_behind(const Boundary& declared);

  // With located mounts.
  const Boundary& in_force() const { return *in_force_; }
  const std::vector<Addition>& additions() const { return additions_; }
  Ledger& ledger() { return ledger_; }

  void check_time() { egress_->check_time(); }
  void end(const std::string& cause) { link_->end(cause); }

 private:
  Result<Boundary> wanted_for(Boundary declared, std::span<const Addition> additions) const;
  Task<Result<>> mount_all(const Boundary* wanted, Boundary* reached);
  void put_in_force(Boundary boundary);
  void take_note(wire::Frame frame);
  void take(const wire::HostDenied& denied);
  static Task<> restore_guards(std::shared_ptr<Warden> self);

  Outside& outside_;
  std::shared_ptr<Machine> machine_;
  std::shared_ptr<Link> link_;
  Ledger ledger_;
  std::shared_ptr<Egress> egress_;
  std::shared_ptr<const Environment> environment_;
  std::vector<Addition> additions_;
  std::optional<std::vector<HostMount>> first_mounts_;
  std::optional<std::vector<HostMount>> told_of_;
  Sources sources_;
  std::shared_ptr<const Boundary> in_force_ = std::make_shared<Boundary>();
  Mutex changing_;
  bool restoring_ = false;
};

}  // namespace carrel
