#include "remote/providers.h"
#include "remote/remote_machine.h"

namespace carrel {
namespace {

bool is_remote(const std::string& disk) { return !remote::split_disk_name(disk).site.empty(); }

}  // namespace

Result<> Providers::check(const Environment& environment, const Image& image) const {
  CARREL_CHECK(check_abilities(environment, environment.boundary, image.digest == kHostImage));
  // What another machine can limit is known only once it has been reached.
  return environment.remote() ? Result<>() : local_.check(environment, image);
}

Task<Result<std::unique_ptr<Machine>>> Providers::start(MachineSpec spec) {
  if (!spec.disk.empty() && is_remote(spec.disk) != spec.remote.has_value())
    co_return files_elsewhere(spec.remote ? "the daemon's own machine" : "another machine");
  if (spec.remote) co_return co_await sites_.start(std::move(spec));
  co_return co_await local_.start(std::move(spec));
}

Task<Result<>> Providers::remove_disk(std::string disk) {
  if (is_remote(disk)) return sites_.remove_disk(std::move(disk));
  return local_.remove_disk(std::move(disk));
}

Task<Result<std::shared_ptr<Fd>>> Providers::open_disk(std::string disk) {
  if (is_remote(disk)) co_return lacks_ability(kSshProvider, &Abilities::copies);
  co_return co_await local_.open_disk(std::move(disk));
}

Task<std::vector<Finding>> Providers::diagnose() {
  std::vector<Finding> findings = co_await local_.diagnose();
  std::ranges::move(sites_.diagnose(), std::back_inserter(findings));
  co_return findings;
}

}  // namespace carrel
