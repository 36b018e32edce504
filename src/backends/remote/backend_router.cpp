#include "backends/remote/backend_router.h"
#include "backends/remote/remote_machine.h"

namespace carrel {
namespace {

bool is_remote(const std::string& disk) { return !remote::split_disk_name(disk).host_id.empty(); }

}  // namespace

Result<> BackendRouter::check(const Environment& environment, const Image& image) const {
  CARREL_CHECK(check_abilities(environment, environment.boundary, image.digest == kHostImage));
  // The limits that a remote machine can enforce are known only after connecting to it.
  return environment.remote() ? Result<>() : local_.check(environment, image);
}

Task<Result<std::unique_ptr<Machine>>> BackendRouter::start(MachineSpec spec) {
  const bool rents = spec.remote && spec.remote->rents();
  if (!spec.disk.empty() &&
      (is_remote(spec.disk) != spec.remote.has_value() || is_rented_disk(spec.disk) != rents))
    co_return files_elsewhere(is_remote(spec.disk) ? "another machine"
                                                   : "the daemon's own machine");
  if (!spec.remote) co_return co_await local_.start(std::move(spec));
  const std::string name =
      concat("the provider ", quote(spec.remote->key), " (",
             spec.remote->kind == kCommandProvider ? "command" : spec.remote->place(), "): ");
  auto starting =
      rents ? cloud_machines_.start(std::move(spec)) : ssh_hosts_.start(std::move(spec));
  auto machine = co_await std::move(starting);
  if (!machine) machine.error().message.insert(0, name);
  co_return machine;
}

Task<Result<>> BackendRouter::remove(std::string disk) {
  if (is_rented_disk(disk)) {
    cloud_machines_.remove_disk(disk);
    co_return Result<>();
  }
  if (is_remote(disk)) co_return co_await ssh_hosts_.remove_disk(std::move(disk));
  co_return co_await local_.disks().remove(std::move(disk));
}

Task<Result<std::shared_ptr<Fd>>> BackendRouter::open(std::string disk) {
  if (is_remote(disk))
    co_return fail(Code::unenforceable,
                   "a sandbox on another machine does not have snapshots, forks and commits",
                   R"(move files with `carrel cp`, or use provider = "local")");
  co_return co_await local_.disks().open(std::move(disk));
}

Task<std::vector<Finding>> BackendRouter::diagnose() {
  std::vector<Finding> findings = co_await local_.diagnose();
  std::ranges::move(ssh_hosts_.diagnose(), std::back_inserter(findings));
  std::ranges::move(cloud_machines_.diagnose(), std::back_inserter(findings));
  co_return findings;
}

}  // namespace carrel
