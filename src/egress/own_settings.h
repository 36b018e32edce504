#pragma once

#include "model/policy/network.h"

namespace carrel {

// Adds what the daemon's user's own files say about `presets`: mirrors and their logins, and for
// the ssh agent the keys of the allowed hosts. This blocks.
Network with_own_settings(Network network, std::span<const std::string> presets);

}  // namespace carrel
