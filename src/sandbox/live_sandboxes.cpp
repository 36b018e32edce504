#include "sandbox/live_sandboxes.h"

namespace carrel {

std::shared_ptr<LiveSandbox> LiveSandboxes::add(std::unique_ptr<LiveSandbox> sandbox) {
  all_.insert(sandbox.get());
  return {sandbox.release(), [this](LiveSandbox* dropped) {
            all_.erase(dropped);
            delete dropped;
          }};
}

size_t LiveSandboxes::count(std::string_view tenant) const {
  return static_cast<size_t>(std::ranges::count_if(all_, [&](const LiveSandbox* each) {
    return each->alive() && (tenant.empty() || each->origin().tenant == tenant);
  }));
}

}  // namespace carrel
