#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include "backends/remote/cloud/cloud_machine.h"
#include "backends/remote/install_name.h"

namespace carrel::remote {

// The machines that providers have made for this install's sandboxes.
class CloudMachines {
 public:
  CloudMachines(CloudMachineParts parts, InstallName& install)
      : parts_(std::move(parts)), install_(install), changed_(parts_.loop) {}

  // Starts to stop and destroy the machines that the previous daemon left, without waiting for that
  // work.
  Task<Result<>> open(const std::set<std::string>* disks_in_use);
  // Call this at a steady interval.
  void check_heartbeats();
  void interrupt();
  Task<> close();

  // Fails with not_found only if the disk is gone for good.
  Task<Result<std::unique_ptr<Machine>>> start(MachineSpec spec);
  void remove_disk(const std::string& disk);
  std::vector<Finding> diagnose() const;

 private:
  std::shared_ptr<CloudMachine> adopt(const db::CloudMachineRow& row, bool is_doomed);
  Task<> tend(std::string disk, std::shared_ptr<CloudMachine> cloud_machine);

  CloudMachineParts parts_;
  InstallName& install_;
  // Keyed by each machine's disk name.
  std::map<std::string, std::shared_ptr<CloudMachine>> cloud_machines_;
  Event changed_;
  bool is_interrupted_ = false;
};

}  // namespace carrel::remote
