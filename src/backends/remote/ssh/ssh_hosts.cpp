#include "backends/remote/ssh/ssh_hosts.h"
#include <algorithm>
#include "backends/remote/remote_machine.h"
#include "backends/remote/ssh/ssh.h"
#include "lib/async/log.h"
#include "lib/base/text.h"

namespace carrel::remote {
namespace {

std::vector<std::string> doomed_among(const std::map<std::string, bool>& disks) {
  std::vector<std::string> names;
  for (const auto& [name, is_doomed] : disks) {
    if (is_doomed) names.push_back(name);
  }
  return names;
}

constexpr auto kSweepInterval = std::chrono::seconds(30);

// Clears `key`, which is only the provider's name within one environment, so that equal settings
// share a route.
ProviderSettings route_key(ProviderSettings settings) {
  settings.key.clear();
  return settings;
}

}  // namespace

Task<Result<>> SshHosts::open(const std::set<std::string>* disks_in_use) {
  CARREL_CO_TRY(stored_, co_await queries_.load_ssh_hosts());
  // A disk that no conversation uses is deleted. A crash between creating a disk and storing its
  // conversation leaves such a disk.
  for (auto& [disk, is_doomed] : stored_.disks)
    is_doomed = is_doomed || !disks_in_use->contains(disk);
  check_time();
  co_return Result<>();
}

void SshHosts::check_time() {
  for (const auto& [id, ssh_host] : std::map(connected_)) ssh_host->check_heartbeat();
  check_sweeps();
}

void SshHosts::check_sweeps() {
  for (const std::string& disk : doomed_among(stored_.disks)) {
    const std::string host_id = split_disk_name(disk).host_id;
    if (stopping_.cancelled() || Clock::now() < next_sweep_[host_id]) continue;
    next_sweep_[host_id] = Clock::time_point::max();
    loop_.spawn(sweep(host_id));
  }
}

void SshHosts::close() {
  interrupt();
  for (const auto& [id, ssh_host] : connected_) ssh_host->end("the daemon is stopping");
}

Task<> SshHosts::sweep(std::string host_id) {
  const auto known = stored_.ssh_hosts.find(host_id);
  if (known != stored_.ssh_hosts.end()) {
    const auto reached = co_await reach(known->second);
    if (reached) std::ignore = co_await delete_doomed(*reached);
  }
  next_sweep_[host_id] = Clock::now() + kSweepInterval;
}

Task<Result<>> SshHosts::record(std::string host_id, ProviderSettings settings) {
  const std::string place = co_await resolve_ssh_place(&loop_, settings);
  for (const auto& [other, other_settings] : std::map(stored_.ssh_hosts)) {
    if (other == host_id || other_settings != settings || stored_.places[other] != place) continue;
    log_error("a provider's machine no longer has this install's folder",
              Details().add("host", other_settings.host).add("site", other));
    CARREL_CO_CHECK(co_await queries_.delete_ssh_host(other));
    stored_.ssh_hosts.erase(other);
    std::erase_if(stored_.disks,
                  [&](const auto& each) { return split_disk_name(each.first).host_id == other; });
  }
  if (stored_.ssh_hosts.contains(host_id) && stored_.ssh_hosts.at(host_id) == settings &&
      stored_.places[host_id] == place)
    co_return Result<>();
  CARREL_CO_CHECK(co_await queries_.save_ssh_host(host_id, settings, place));
  stored_.places[host_id] = place;
  stored_.ssh_hosts[host_id] = std::move(settings);
  co_return Result<>();
}

Task<Result<std::shared_ptr<SshHost>>> SshHosts::connect(ProviderSettings settings) {
  CARREL_CO_TRY(const std::string install, co_await install_.get());
  CARREL_CO_TRY(const auto shell, co_await connect_ssh(&loop_, settings, install, &stopping_));
  const SshHost::Options options{settings.host, {}, settings_.bundles};
  CARREL_CO_TRY(const auto ssh_host, co_await SshHost::open(&loop_, shell, options, &stopping_));
  const Mutex::Lock lock = co_await taking_charge_.lock();
  Result<> ready = co_await record(ssh_host->id(), settings);
  std::shared_ptr<SshHost>& current =
      connected_.try_emplace(ssh_host->id(), ssh_host).first->second;
  if (ready && current != ssh_host && current->alive()) {
    ssh_host->end("the site has a connection already");
    co_return current;
  }
  if (ready) {
    current = ssh_host;
    std::vector<std::string> disks;
    for (const auto& [disk, is_doomed] : stored_.disks) {
      if (DiskName parts = split_disk_name(disk); parts.host_id == ssh_host->id())
        disks.push_back(std::move(parts.name));
    }
    ready = co_await ssh_host->claim_state_folder(std::move(disks), settings_.pool_size);
  }
  if (ready) ready = stopping_.check();
  if (ready) ready = co_await delete_doomed(ssh_host);
  if (ready) co_return ssh_host;
  ssh_host->end(ready.error().message);
  co_return std::unexpected(ready.error());
}

Task<Result<std::shared_ptr<SshHost>>> SshHosts::reach(ProviderSettings settings) {
  Route& route = routes_.try_emplace(settings, loop_).first->second;
  const uint64_t before = route.attempts;
  const Mutex::Lock lock = co_await route.connecting.lock();
  if (route.ssh_host && route.ssh_host->alive()) co_return route.ssh_host;
  if (stopping_.cancelled()) co_return daemon_stopping();
  if (route.attempts != before) co_return std::unexpected(route.failure);
  auto made = co_await connect(std::move(settings));
  if (made) route.ssh_host = *made;
  if (made) co_return made;
  // Whatever is missing or forbidden on the host, the caller sees provider_unavailable.
  if (made.error().code != Code::unenforceable && made.error().code != Code::version_mismatch)
    made.error().code = Code::provider_unavailable;
  ++route.attempts;
  route.failure = made.error();
  co_return made;
}

Task<Result<std::unique_ptr<Machine>>> SshHosts::start_at(std::shared_ptr<SshHost> ssh_host,
                                                          const MachineSpec* spec) {
  const DiskName disk = split_disk_name(spec->disk);
  if (!spec->disk.empty() && disk.host_id != ssh_host->id()) {
    if (!stored_.ssh_hosts.contains(disk.host_id))
      co_return fail(Code::not_found, "its machine no longer has its files");
    co_return files_elsewhere(stored_.places[disk.host_id]);
  }
  CARREL_CO_TRY(auto machine, co_await RemoteMachine::start(&loop_, ssh_host, spec));
  if (spec->keep == Keep::discard || !spec->disk.empty()) co_return machine;
  // Until the disk is recorded here it is blank, and the host deletes such disks by itself.
  const std::string made = machine->disk();
  CARREL_CO_CHECK(co_await queries_.save_remote_disk(ssh_host->id(), made, false));
  stored_.disks[made] = false;
  machine->unless_kept([this, made] { loop_.spawn(discard(made)); });
  co_return machine;
}

Task<Result<std::unique_ptr<Machine>>> SshHosts::start(MachineSpec spec) {
  const ProviderSettings& settings = spec.remote.value();
  const auto ssh_host = co_await reach(route_key(settings));
  Result<std::unique_ptr<Machine>> machine = fail(Code::provider_unavailable, "");
  if (ssh_host) machine = co_await start_at(*ssh_host, &spec);
  if (machine) co_return machine;
  Error error = ssh_host ? machine.error() : ssh_host.error();
  if (error.code == Code::io_error || error.code == Code::forbidden)
    error.code = Code::provider_unavailable;
  co_return std::unexpected(error);
}

Task<> SshHosts::discard(std::string disk) { std::ignore = co_await remove_disk(std::move(disk)); }

Task<Result<>> SshHosts::remove_disk(std::string disk) {
  const std::string host_id = split_disk_name(disk).host_id;
  if (!stored_.disks.contains(disk) || stored_.disks.at(disk)) co_return Result<>();
  CARREL_CO_CHECK(co_await queries_.save_remote_disk(host_id, disk, true));
  if (stored_.disks.contains(disk)) stored_.disks[disk] = true;
  if (connected_.contains(host_id)) std::ignore = co_await delete_doomed(connected_.at(host_id));
  check_sweeps();
  co_return Result<>();
}

Task<Result<>> SshHosts::delete_doomed(std::shared_ptr<SshHost> ssh_host) {
  for (const std::string& disk : doomed_among(stored_.disks)) {
    const DiskName parts = split_disk_name(disk);
    if (parts.host_id != ssh_host->id()) continue;
    const wire::HostCall request = wire::RemoveDisk{parts.name};
    const Result<std::string> removed = co_await ssh_host->ask(request);
    if (!ssh_host->alive()) CARREL_CO_CHECK(removed);
    if (!removed) continue;
    CARREL_CO_CHECK(co_await queries_.delete_remote_disk(disk));
    stored_.disks.erase(disk);
  }
  co_return Result<>();
}

std::vector<Finding> SshHosts::diagnose() const {
  std::vector<Finding> findings;
  for (const auto& [host_id, settings] : stored_.ssh_hosts) {
    const auto waits = [&](const auto& each) {
      return each.second && split_disk_name(each.first).host_id == host_id;
    };
    if (const auto count = std::ranges::count_if(stored_.disks, waits); count > 0)
      findings.push_back({"files on " + settings.host, Finding::Verdict::limited,
                          concat("those of ", count,
                                 " conversation(s) that were reset or removed are not deleted yet"),
                          "make that machine reachable; the daemon tries every 30 seconds"});
  }
  return findings;
}

}  // namespace carrel::remote
