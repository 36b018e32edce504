#pragma once

#include "backends/namespaces/namespace_backend.h"
#include "backends/remote/cloud/cloud_machines.h"
#include "backends/remote/ssh/ssh_hosts.h"

namespace carrel {

// Routes each call to the backend that the environment names, or that holds the disk. If that
// backend fails, the call never falls back to another.
class BackendRouter final : public Runtime, public DiskStore {
 public:
  BackendRouter(local::NamespaceBackend& local, remote::SshHosts& ssh_hosts,
                remote::CloudMachines& cloud_machines)
      : local_(local), ssh_hosts_(ssh_hosts), cloud_machines_(cloud_machines) {}

  Result<> check(const Environment& environment, const Image& image) const override;
  Task<Result<std::unique_ptr<Machine>>> start(MachineSpec spec) override;
  Task<Result<>> remove(std::string disk) override;
  Task<Result<std::shared_ptr<Fd>>> open(std::string disk) override;
  Task<std::vector<Finding>> diagnose() override;
  Limits limits_of(const Environment& environment) const override {
    return environment.remote() ? environment.limits : local_.limits_of(environment);
  }
  Result<> check_ready() const override { return local_.check_ready(); }
  bool is_disk_nearly_full() const override { return local_.is_disk_nearly_full(); }
  bool has_flooded_disk(const std::string& tenant) const override {
    return local_.has_flooded_disk(tenant);
  }

  // Only the local backend supports mounts and disk copies.
  Task<Result<std::vector<MountSource>>> locate(const Boundary* boundary,
                                                bool is_attached) override {
    return local_.locate(boundary, is_attached);
  }
  Task<Result<std::string>> draft_copy(std::string disk, bool is_running) override {
    return local_.disks().draft_copy(std::move(disk), is_running);
  }
  Task<Result<wire::ChangeReport>> on_changes(std::string disk, wire::ChangesCall call) override {
    return local_.disks().on_changes(std::move(disk), std::move(call));
  }
  Task<Result<std::vector<wire::FolderSize>>> measure(std::vector<std::string> disks) override {
    return local_.disks().measure(std::move(disks));
  }
  void label(const std::string& disk, std::string owner) override {
    local_.disks().label(disk, std::move(owner));
  }
  Task<Result<wire::WriteBackup>> begin_backup() override { return local_.disks().begin_backup(); }
  Task<Result<>> write_backup(wire::WriteBackup call, std::shared_ptr<Fd> file,
                              Cancellation* cancellation) override {
    return local_.disks().write_backup(std::move(call), std::move(file), cancellation);
  }
  void end_backup(const wire::WriteBackup& call) override { local_.disks().end_backup(call); }
  Task<Result<>> sync() override { return local_.disks().sync(); }
  Task<Result<>> keep_draft(std::string disk) override {
    return local_.disks().keep_draft(std::move(disk));
  }
  Task<Result<>> rename(std::string disk, std::string name) override {
    return local_.disks().rename(std::move(disk), std::move(name));
  }
  Task<std::vector<std::string>> list(std::string prefix) override {
    return local_.disks().list(std::move(prefix));
  }
  Task<Result<>> note_covered_files(std::string disk, std::vector<std::string> made) override {
    return local_.disks().note_covered_files(std::move(disk), std::move(made));
  }
  Task<bool> are_covered_files_unchanged(std::string disk) override {
    return local_.disks().are_covered_files_unchanged(std::move(disk));
  }
  void discard_draft(const std::string& disk) override { local_.disks().discard_draft(disk); }
  size_t pooled() const override { return local_.pooled(); }

 private:
  local::NamespaceBackend& local_;
  remote::SshHosts& ssh_hosts_;
  remote::CloudMachines& cloud_machines_;
};

}  // namespace carrel
