#pragma once

#include "sandbox/sandbox_handle.h"
#include "services/turns/gate.h"

namespace carrel::turns {

// The token that a harness sends to the model gateway in place of a key.
std::string new_placeholder();
// Where the harness keeps its settings and its history, in the sandbox.
std::string state_folder_of(const Plan& plan);

struct HarnessSetup {
  // A handle only for this housekeeping.
  std::shared_ptr<SandboxHandle> sandbox;
  const Plan& plan;
  // Null for a custom harness.
  std::shared_ptr<const Bundle> files;
  std::string placeholder;
  Cancellation* cancellation = nullptr;
};
// Gives the sandbox the harness's programs, its settings and its way to the model.
Task<Result<Launch>> set_up_harness(const HarnessSetup* given);
Command harness_command(const Plan& plan, const Launch& launch);

// Empty if the file is missing, or is larger than a harness's settings are.
Task<std::string> read_settings_file(std::shared_ptr<SandboxHandle> sandbox, std::string path,
                                     Cancellation* cancellation);

}  // namespace carrel::turns
