#pragma once

#include <map>

#include "programs/guest/processes.h"
#include "programs/guest/watches.h"
#include "protocol/session.h"

namespace carrel::guest {

// Answers wire::StopServices.
class ServiceStopper {
 public:
  explicit ServiceStopper(wire::Session& session) : session_(session) {}

  // `call` is the one that started the service, and gives the order.
  void add(uint32_t call, Mark mark);
  void begin(uint32_t channel) { channel_ = channel; }
  void watch(Watches& watches) const;
  void advance();

 private:
  wire::Session& session_;
  std::map<uint32_t, Mark> services_;
  std::optional<uint32_t> channel_;
  // Set once the last service has had its signal.
  std::optional<Clock::time_point> deadline_;
};

}  // namespace carrel::guest
