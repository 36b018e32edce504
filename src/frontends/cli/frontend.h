#pragma once

#include <map>

#include "frontends/common/origin.h"
#include "frontends/common/services.h"

namespace carrel::frontends {

// The daemon's side of the CLI, on the local socket or in a tunnel.
class CliFrontend {
 public:
  explicit CliFrontend(const Services& services) : services_(services) {}

  // Serves the calls that arrive on `stream`. Only a local stream can carry descriptors.
  // `on_lasting` runs for each call that never ends by itself, such as a terminal.
  std::shared_ptr<Link> adopt(Fd stream, Authority who, Origin origin,
                              std::function<void()> on_lasting = {});
  void close();

 private:
  const Services& services_;
  std::map<uint64_t, std::shared_ptr<Link>> links_;
  uint64_t links_seen_ = 0;
};

}  // namespace carrel::frontends
