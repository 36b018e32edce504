#pragma once

#include <memory>

#include "conversations/warden.h"
#include "loop/link.h"
#include "providers/provider.h"
#include "wire/guest_calls.h"

namespace carrel {

// A running guest, on any provider. Callers reach one only through a Sandbox.
class Guest {
 public:
  // What holds for its whole life.
  struct Origin {
    std::string tenant;
    int64_t generation = 0;
    std::shared_ptr<const Image> image;
    std::string image_name;
    std::optional<uint64_t> disk_bytes;
  };

  static Task<Result<std::unique_ptr<Guest>>> connect(Loop* loop, std::shared_ptr<Machine> machine,
                                                      Origin origin, Warden::Parts keepers);
  Guest(Loop& loop, std::shared_ptr<Machine> machine, std::shared_ptr<Link> link, Origin origin,
        const Warden::Parts& keepers);
  Guest(const Guest&) = delete;
  Guest& operator=(const Guest&) = delete;
  ~Guest();

  // Puts a revision's limits and variables in force. Its boundary is the warden's.
  Task<Result<>> adopt(std::shared_ptr<const Environment> environment);
  Task<> end(std::string cause);

  bool alive() const { return !link_->ended(); }
  const Origin& origin() const { return origin_; }
  const Environment& environment() const { return *environment_; }
  Machine& machine() const { return *machine_; }
  Warden& warden() const { return *warden_; }
  Link& link() const { return *link_; }
  Loop& loop() const { return loop_; }
  Mutex& edits() { return edits_; }

 private:
  Loop& loop_;
  std::shared_ptr<Machine> machine_;
  std::shared_ptr<Link> link_;
  std::shared_ptr<Warden> warden_;
  Origin origin_;
  std::shared_ptr<const Environment> environment_;
  bool limits_in_doubt_ = false;
  Mutex edits_;
};

}  // namespace carrel
