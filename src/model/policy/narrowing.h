#pragma once

#include <string>
#include <vector>
#include "lib/base/result.h"
#include "model/policy/network.h"

namespace carrel {

// What a sandbox's own maker takes away from its environment's network. It can add no place.
struct Narrowing {
  // Addresses, and ranges such as 10.0.0.0/8.
  std::vector<std::string> shut;
  // Hosts, addresses and ranges that stay open all the same.
  std::vector<std::string> spared;
  // Their values are taken as they are.
  std::vector<Injection> inject;
  // Its maker has said that it needs a network. That is checked, and not stored.
  bool needs_network = false;
  bool operator==(const Narrowing&) const = default;
};

inline constexpr std::string_view kEveryAddress = "0.0.0.0/0";

// Refuses what is malformed, and what the environment could not honour.
Result<> check_narrowing(const Narrowing& narrowing, const Network& network);
// Any revision of the environment can be narrowed: what it no longer allows stays shut.
Network narrowed(Network network, const Narrowing& narrowing);

}  // namespace carrel
