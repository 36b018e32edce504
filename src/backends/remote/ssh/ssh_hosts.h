#pragma once

#include <map>
#include <memory>
#include <string>
#include "backends/remote/install_name.h"
#include "backends/remote/ssh/ssh_host.h"
#include "backends/remote/ssh/ssh_host_queries.h"

namespace carrel::remote {

// The other machines on which this install has sandboxes. Each disk there is recorded here until it
// is known to be deleted, so one that could not be deleted at once is later.
class SshHosts {
 public:
  struct Settings {
    std::string bundles;
    size_t pool_size = 0;
  };

  SshHosts(Loop& loop, db::Executor& database, InstallName& install, Settings settings)
      : loop_(loop),
        queries_(database),
        install_(install),
        settings_(std::move(settings)),
        taking_charge_(loop) {}

  // Waits for no other machine.
  Task<Result<>> open(const std::set<std::string>* disks_in_use);
  // Call this at a steady interval.
  void check_time();
  // Ends the attempts to connect, and refuses more.
  void interrupt() { stopping_.cancel(); }
  void close();

  // Fails with not_found only if the disk is gone for good.
  Task<Result<std::unique_ptr<Machine>>> start(MachineSpec spec);
  // If its site is not connected, the files go when it next is.
  Task<Result<>> remove_disk(std::string disk);
  std::vector<Finding> diagnose() const;

 private:
  struct Route {
    explicit Route(Loop& loop) : connecting(loop) {}
    Mutex connecting;
    std::shared_ptr<SshHost> ssh_host;
    // Those who waited for an attempt that failed share its answer.
    uint64_t attempts = 0;
    Error failure;
  };

  Task<Result<std::shared_ptr<SshHost>>> reach(ProviderSettings settings);
  Task<Result<std::shared_ptr<SshHost>>> connect(ProviderSettings settings);
  // If the same settings, and the same place, led to another site before, that one is no more.
  Task<Result<>> record(std::string ssh_host, ProviderSettings settings);
  Task<Result<std::unique_ptr<Machine>>> start_at(std::shared_ptr<SshHost> ssh_host,
                                                  const MachineSpec* spec);
  Task<Result<>> delete_doomed(std::shared_ptr<SshHost> ssh_host);
  void check_sweeps();
  Task<> sweep(std::string ssh_host);
  Task<> discard(std::string disk);

  Loop& loop_;
  db::SshHostQueries queries_;
  InstallName& install_;
  Settings settings_;
  db::StoredSshHosts stored_;
  // Several may lead to one site, which has one connection.
  std::map<ProviderSettings, Route> routes_;
  std::map<std::string, std::shared_ptr<SshHost>> connected_;
  Mutex taking_charge_;
  std::map<std::string, Clock::time_point> next_sweep_;
  Cancellation stopping_;
};

}  // namespace carrel::remote
