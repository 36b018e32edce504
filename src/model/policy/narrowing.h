#pragma once

#include <string>
#include <vector>
#include "lib/base/result.h"
#include "model/policy/network.h"

namespace carrel {

// The restrictions that a sandbox's creator puts on its environment's network. A narrowing cannot
// allow anything that the environment does not.
struct Narrowing {
  // The addresses, and ranges such as 10.0.0.0/8, that are denied.
  std::vector<std::string> shut;
  // Hosts, addresses and ranges that stay open despite `shut`.
  std::vector<std::string> spared;
  // Headers to inject. Their values are literal: ${secret:NAME} is not expanded.
  std::vector<Injection> inject;
  // The creator has said that the sandbox needs a network. This flag is checked but not stored.
  bool needs_network = false;
  bool operator==(const Narrowing&) const = default;
};

inline constexpr std::string_view kEveryAddress = "0.0.0.0/0";

// Refuses what is malformed, and what the environment could not honour.
Result<> check_narrowing(const Narrowing& narrowing, const Network& network);
// Applies `narrowing` to any revision of the environment's network. A spared host that the revision
// no longer allows stays shut.
Network narrowed(Network network, const Narrowing& narrowing);

}  // namespace carrel
