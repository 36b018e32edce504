#pragma once

#include <map>
#include "db/executor.h"

namespace carrel::db {

// The places on other machines where this install keeps sandboxes.
struct StoredSshHosts {
  // The settings with which each host was last reached.
  std::map<std::string, ProviderSettings> ssh_hosts;
  // What ssh resolved each host's settings to: the account, the host and the port.
  std::map<std::string, std::string> places;
  // Whether each disk is to be deleted.
  std::map<std::string, bool> disks;
};

class SshHostQueries : public Queries {
 public:
  using Queries::Queries;

  Task<Result<StoredSshHosts>> load_ssh_hosts();
  Task<Result<>> save_ssh_host(std::string id, ProviderSettings settings, std::string place);
  // Also deletes the rows of the host's disks.
  Task<Result<>> delete_ssh_host(std::string id);
  Task<Result<>> save_remote_disk(std::string ssh_host, std::string disk, bool is_doomed);
  Task<Result<>> delete_remote_disk(std::string disk);
};

}  // namespace carrel::db
