#include "frontends/e2b/activity.h"
#include "frontends/e2b/request.h"

namespace carrel::frontends::e2b {

std::shared_ptr<Activity> Activity::of(LiveSandbox& guest) {
  if (auto known = guest.attachment<Activity>()) return known;
  auto made = std::make_shared<Activity>();
  guest.attach(made);
  guest.paused.subscribe([activity = made.get()] {
    const Error paused =
        not_running("it was paused during the call",
                    "its commands stand still; reconnect to them after Sandbox.connect")
            .error();
    for (http::Exchange* exchange : std::set(activity->exchanges)) exchange->interrupt(paused);
  });
  return made;
}

void Activity::add(std::shared_ptr<Process> process) {
  constexpr size_t kMostRemembered = 64;
  size_t excess = processes_.size() - std::min(processes_.size(), kMostRemembered);
  std::erase_if(processes_, [&](const std::shared_ptr<Process>& each) {
    if (!each->ending() || (excess == 0 && each->is_remembered())) return false;
    excess -= std::min<size_t>(excess, 1);
    return true;
  });
  processes_.push_back(std::move(process));
}

}  // namespace carrel::frontends::e2b
