#pragma once

#include "db/executor.h"

namespace carrel::db {

// A machine that a provider was asked to make, and that is not known to be destroyed.
struct CloudMachineRow {
  std::string name;
  std::string install;
  // The last that led to it. Only what it takes to stop and destroy it is stored.
  ProviderSettings settings;
  // The vendor's own name for it, once that is known.
  std::string id;
  bool is_running = false;
  // Until then, a request to make it that got no answer may still take effect.
  int64_t doubt_until_ms = 0;
  // It tells the key, or the engine, that last reached it from any other.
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
