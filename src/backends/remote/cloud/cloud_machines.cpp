#include "backends/remote/cloud/cloud_machines.h"
#include "lib/base/text.h"

namespace carrel::remote {

namespace {

std::string disk_of(const db::CloudMachineRow& row) {
  return concat(kCloudDiskPrefix, ":", row.name);
}

}  // namespace

std::shared_ptr<CloudMachine> CloudMachines::adopt(const db::CloudMachineRow& row, bool is_doomed) {
  auto cloud_machine = std::make_shared<CloudMachine>(parts_, row);
  if (is_doomed) cloud_machine->doom();
  cloud_machines_[disk_of(row)] = cloud_machine;
  parts_.loop.spawn(tend(disk_of(row), cloud_machine));
  return cloud_machine;
}

Task<> CloudMachines::tend(std::string disk, std::shared_ptr<CloudMachine> cloud_machine) {
  co_await cloud_machine->tend();
  cloud_machines_.erase(disk);
  changed_.notify();
}

Task<Result<>> CloudMachines::open(const std::set<std::string>* disks_in_use) {
  CARREL_CO_TRY(const std::vector<db::CloudMachineRow> rows,
                co_await parts_.queries.load_cloud_machines());
  for (const db::CloudMachineRow& row : rows) {
    CARREL_CO_TRY(const std::string install, co_await install_.get());
    // A row of another install means that this state folder is a copy. The machine still belongs to
    // the original, so only the row is deleted.
    if (row.install != install) {
      CARREL_CO_CHECK(co_await parts_.queries.delete_cloud_machine(row.name));
      continue;
    }
    adopt(row, !disks_in_use->contains(disk_of(row)));
  }
  co_return Result<>();
}

void CloudMachines::check_heartbeats() {
  for (const auto& [disk, cloud_machine] : std::map(cloud_machines_))
    cloud_machine->check_heartbeat();
}

void CloudMachines::interrupt() {
  is_interrupted_ = true;
  for (const auto& [disk, cloud_machine] : std::map(cloud_machines_)) cloud_machine->interrupt();
}

Task<> CloudMachines::close() {
  is_interrupted_ = true;
  for (const auto& [disk, cloud_machine] : std::map(cloud_machines_)) cloud_machine->close();
  while (!cloud_machines_.empty()) co_await changed_.wait();
}

Task<Result<std::unique_ptr<Machine>>> CloudMachines::start(MachineSpec spec) {
  CARREL_CO_TRY(const std::string install, co_await install_.get());
  if (is_interrupted_) co_return daemon_stopping();
  for (const auto& [disk, cloud_machine] : cloud_machines_)
    cloud_machine->learn_from(spec.remote.value());
  if (!spec.disk.empty() &&
      (!cloud_machines_.contains(spec.disk) || cloud_machines_.at(spec.disk)->is_doomed()))
    co_return fail(Code::not_found, "its machine was destroyed");
  const std::shared_ptr<CloudMachine> cloud_machine =
      spec.disk.empty() ? adopt({random_id(), install, spec.remote.value()}, false)
                        : cloud_machines_.at(spec.disk);
  auto machine = co_await cloud_machine->start(&spec);
  if (machine) co_return machine;
  // Whatever the vendor refused, the caller sees provider_unavailable. The exceptions are these
  // codes, and not_found for an existing disk.
  constexpr std::array kCodesPassedOn{Code::unenforceable, Code::environment_mismatch,
                                      Code::version_mismatch, Code::daemon_unavailable,
                                      Code::invalid_environment};
  Code& code = machine.error().code;
  if (std::ranges::count(kCodesPassedOn, code) == 0 &&
      (code != Code::not_found || spec.disk.empty()))
    code = Code::provider_unavailable;
  co_return machine;
}

void CloudMachines::remove_disk(const std::string& disk) {
  if (cloud_machines_.contains(disk)) cloud_machines_.at(disk)->doom();
}

std::vector<Finding> CloudMachines::diagnose() const {
  std::vector<Finding> findings;
  for (const auto& [disk, cloud_machine] : cloud_machines_) {
    if (auto finding = cloud_machine->diagnose()) findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace carrel::remote
