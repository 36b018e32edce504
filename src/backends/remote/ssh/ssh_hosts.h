#pragma once

#include <map>
#include <memory>
#include <string>
#include "backends/remote/install_name.h"
#include "backends/remote/ssh/ssh_host.h"
#include "backends/remote/ssh/ssh_host_queries.h"

namespace carrel::remote {

// The SSH hosts on which this install has sandboxes. Each remote disk stays recorded until it is
// known to be deleted, so a deletion that fails is retried later. A host is known by the random id
// of this install's folder there, which each disk's name includes. That tells a machine that was
// rebuilt from one that was only renamed.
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

  // Loads the stored hosts and disks. It does not wait for any other machine.
  Task<Result<>> open(const std::set<std::string>* disks_in_use);
  // Call this at a steady interval.
  void check_time();
  // Ends the connection attempts that are under way, and refuses new ones.
  void interrupt() { stopping_.cancel(); }
  void close();

  // Fails with not_found only if the disk is gone for good.
  Task<Result<std::unique_ptr<Machine>>> start(MachineSpec spec);
  // If the disk's host is not connected, the files are deleted at the next connection.
  Task<Result<>> remove_disk(std::string disk);
  std::vector<Finding> diagnose() const;

 private:
  struct Route {
    explicit Route(Loop& loop) : connecting(loop) {}
    Mutex connecting;
    std::shared_ptr<SshHost> ssh_host;
    // Counts failed attempts, so that callers who waited during one get its `failure` instead of
    // trying again.
    uint64_t attempts = 0;
    Error failure;
  };

  Task<Result<std::shared_ptr<SshHost>>> reach(ProviderSettings settings);
  Task<Result<std::shared_ptr<SshHost>>> connect(ProviderSettings settings);
  // Stores the host. If the same settings and the same USER@HOST:PORT led to another host id
  // before, that host and its disks are forgotten, because its folder is gone.
  Task<Result<>> record(std::string host_id, ProviderSettings settings);
  Task<Result<std::unique_ptr<Machine>>> start_at(std::shared_ptr<SshHost> ssh_host,
                                                  const MachineSpec* spec);
  Task<Result<>> delete_doomed(std::shared_ptr<SshHost> ssh_host);
  void check_sweeps();
  Task<> sweep(std::string host_id);
  Task<> discard(std::string disk);

  Loop& loop_;
  db::SshHostQueries queries_;
  InstallName& install_;
  Settings settings_;
  db::StoredSshHosts stored_;
  // Several routes may lead to one host, and then share its one connection.
  std::map<ProviderSettings, Route> routes_;
  std::map<std::string, std::shared_ptr<SshHost>> connected_;
  Mutex taking_charge_;
  std::map<std::string, Clock::time_point> next_sweep_;
  Cancellation stopping_;
};

}  // namespace carrel::remote
