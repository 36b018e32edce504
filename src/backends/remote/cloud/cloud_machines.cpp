#include "backends/remote/cloud/cloud_machines.h"
#include "lib/base/text.h"

namespace carrel::remote {

namespace {

std::string disk_of(const db::Rental& row) { return concat(kRentedSite, ":", row.name); }

}  // namespace

std::shared_ptr<Rental> Rentals::adopt(const db::Rental& row, bool is_doomed) {
  auto rental = std::make_shared<Rental>(parts_, row);
  if (is_doomed) rental->doom();
  rentals_[disk_of(row)] = rental;
  parts_.loop.spawn(tend(disk_of(row), rental));
  return rental;
}

Task<> Rentals::tend(std::string disk, std::shared_ptr<Rental> rental) {
  co_await rental->tend();
  rentals_.erase(disk);
  changed_.notify();
}

Task<Result<>> Rentals::open(const std::set<std::string>* disks_in_use) {
  CARREL_CO_TRY(const std::vector<db::Rental> rows, co_await parts_.store.load_rentals());
  for (const db::Rental& row : rows) {
    CARREL_CO_TRY(const std::string install, co_await install_.get());
    // This is a copy of a state folder, and the machine is still the original's.
    if (row.install != install) CARREL_CO_CHECK(co_await parts_.store.delete_rental(row.name));
    if (row.install == install) adopt(row, !disks_in_use->contains(disk_of(row)));
  }
  co_return Result<>();
}

void Rentals::check_pulses() {
  for (const auto& [disk, rental] : std::map(rentals_)) rental->check_pulse();
}

void Rentals::interrupt() {
  is_interrupted_ = true;
  for (const auto& [disk, rental] : std::map(rentals_)) rental->interrupt();
}

Task<> Rentals::close() {
  is_interrupted_ = true;
  for (const auto& [disk, rental] : std::map(rentals_)) rental->close();
  while (!rentals_.empty()) co_await changed_.wait();
}

Task<Result<std::unique_ptr<Machine>>> Rentals::start(MachineSpec spec) {
  CARREL_CO_TRY(const std::string install, co_await install_.get());
  if (is_interrupted_) co_return daemon_stopping();
  for (const auto& [disk, rental] : rentals_) rental->learn_from(spec.remote.value());
  if (!spec.disk.empty() && (!rentals_.contains(spec.disk) || rentals_.at(spec.disk)->is_doomed()))
    co_return fail(Code::not_found, "its machine was destroyed");
  const std::shared_ptr<Rental> rental =
      spec.disk.empty() ? adopt({random_id(), install, spec.remote.value()}, false)
                        : rentals_.at(spec.disk);
  auto machine = co_await rental->start(&spec);
  if (machine) co_return machine;
  // Whatever the vendor has refused, it is the provider that cannot be had.
  constexpr std::array kTelling{Code::unenforceable, Code::environment_mismatch,
                                Code::version_mismatch, Code::daemon_unavailable,
                                Code::invalid_environment};
  Code& code = machine.error().code;
  if (std::ranges::count(kTelling, code) == 0 && (code != Code::not_found || spec.disk.empty()))
    code = Code::provider_unavailable;
  co_return machine;
}

void Rentals::remove_disk(const std::string& disk) {
  if (rentals_.contains(disk)) rentals_.at(disk)->doom();
}

std::vector<Finding> Rentals::diagnose() const {
  std::vector<Finding> findings;
  for (const auto& [disk, rental] : rentals_) {
    if (auto finding = rental->diagnose()) findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace carrel::remote
