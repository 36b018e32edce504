#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include "base/result.h"

namespace carrel {

struct DaemonSettings {
  size_t pool_size = 2;
  size_t most_sandboxes = 0;  // no limit
  bool pass_descriptors = true;
};

inline constexpr const char* kPoolVariable = "CARREL_POOL";
inline constexpr const char* kMaxSandboxesVariable = "CARREL_MAX_SANDBOXES";
inline constexpr const char* kPassDescriptorsVariable = "CARREL_PASS_DESCRIPTORS";

using VariableLookup = std::function<std::optional<std::string>(const char*)>;
Result<DaemonSettings> read_daemon_settings(const VariableLookup& lookup);

}  // namespace carrel
