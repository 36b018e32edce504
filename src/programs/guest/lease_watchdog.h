#pragma once

#include <optional>
#include "lib/base/fd.h"
#include "programs/guest/watches.h"
#include "protocol/notes.h"

namespace carrel::guest {

// Freezes every process once the node's lease has expired, since another node may then run the same
// conversation. The guest does this because the daemon itself may have stalled.
class LeaseWatchdog {
 public:
  void renew(const wire::Lease& lease);
  bool has_lapsed() const { return until_ && Clock::now() >= *until_; }

  void watch(Watches& watches) const;
  void advance();

 private:
  std::optional<Clock::time_point> until_;
  // Open while the processes are frozen. Writing a byte to it releases them.
  Fd release_;
};

}  // namespace carrel::guest
