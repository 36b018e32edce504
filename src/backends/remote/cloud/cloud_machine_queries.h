#pragma once

#include "db/executor.h"

namespace carrel::db {

// A machine that a provider was asked to make, and that is not known to be destroyed.
struct CloudMachineRow {
  std::string name;
  std::string install;
  // The settings with which the machine was last reached. Only those needed to stop and destroy it
  // are stored.
  ProviderSettings settings;
  // The vendor's id for the machine, once that is known.
  std::string id;
  bool is_running = false;
  // Until this time, an unanswered request to create the machine may still take effect.
  int64_t doubt_until_ms = 0;
  // Identifies the API key, or the engine, that last reached the machine.
  std::string account;
  bool operator==(const CloudMachineRow&) const = default;
};

class CloudMachineQueries : public Queries {
 public:
  using Queries::Queries;

  Task<Result<std::vector<CloudMachineRow>>> load_cloud_machines();
  Task<Result<>> save_cloud_machine(CloudMachineRow cloud_machine);
  Task<Result<>> delete_cloud_machine(std::string name);
};

}  // namespace carrel::db
