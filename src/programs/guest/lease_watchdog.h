#pragma once

#include <optional>
#include "lib/base/fd.h"
#include "programs/guest/watches.h"
#include "protocol/notes.h"

namespace carrel::guest {

// Holds every process still once the node's lease has run out, since another node may then run the
// same conversation. It is the guest's work because the daemon may be what has stalled.
class LeaseWatchdog {
 public:
  void renew(const wire::Lease& lease);
  bool has_lapsed() const { return until_ && Clock::now() >= *until_; }

  void watch(Watches& watches) const;
  void advance();

 private:
  std::optional<Clock::time_point> until_;
  // Set while they are held. A byte on it lets them go.
  Fd release_;
};

}  // namespace carrel::guest
