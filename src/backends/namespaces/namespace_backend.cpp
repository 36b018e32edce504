#include "backends/namespaces/namespace_backend.h"

#include "backends/namespaces/host_facts.h"
#include "backends/namespaces/systemd_scope.h"
#include "lib/async/log.h"
#include "lib/base/files.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/plan/default_limits.h"
#include "model/plan/limit_plan.h"

namespace carrel::local {

NamespaceBackend::NamespaceBackend(Loop& loop, Settings settings)
    : loop_(loop),
      settings_(std::move(settings)),
      worker_(loop),
      disks_(loop, settings_.folder),
      getting_ready_(loop),
      pools_(loop, settings_.pool_size,
             [this](Keep keep, const Image& image, const auto& bundles, const Account& user) {
               return launch({.sandbox = random_id(),
                              .keep = keep,
                              .image = image,
                              .bundles = bundles,
                              .user = user},
                             nullptr);
             }) {}

Result<> NamespaceBackend::survey(const std::set<std::string>& disks_in_use) {
  enter_delegated_scope(settings_.is_on_demand);
  CARREL_TRY(facts_, gather_host_facts(settings_.folder));
  CARREL_CHECK(disks_.prepare(facts_.ids));
  disks_.sweep(disks_in_use);
  facts_.cgroups = cgroups_.emplace(settings_.folder).facts();
  for (const step::WriteSetting& each : plan_total_limits(facts_)) {
    if (const Result<> set = write_setting(each.path, each.value); !set)
      log_error(set.error().message);
  }
  CARREL_TRY(host_image_, HostImage::open(settings_.folder, facts_));
  CARREL_TRY(image_, host_image_->generate());
  disks_.sweep_images(image_);
  return {};
}

Task<> NamespaceBackend::open(std::set<std::string> disks_in_use) {
  const auto job = [&] { return survey(disks_in_use); };
  Result<> opened = co_await worker_.run(job);
  watchdog_.emplace(loop_, settings_.folder);
  if (!opened) {
    unusable_ = opened.error();
  } else {
    co_await disks_.overlays().recover(&disks_in_use);
    opened = co_await make_ready();
  }
  if (!opened) log_error(concat("no sandbox can be made: ", opened.error().message));
  // A pool is filled only after take(), so this call warms the pool for the host image.
  pools_.take(Keep::discard, Image(), {}, default_account());
}

Task<> NamespaceBackend::close() {
  const Mutex::Lock lock = co_await getting_ready_.lock();
  unusable_ = daemon_stopping().error();
  pools_.clear();
  if (watchdog_) co_await watchdog_->close();
  if (launcher_) {
    launcher_->stop();
    co_await launcher_->gone();
  }
  cgroups_.reset();
}

Task<Result<>> NamespaceBackend::start_launcher() {
  if (launcher_) {
    co_await launcher_->gone();
    log_error("the launcher ended, and its sandboxes with it; starting another");
    if (cgroups_) cgroups_->remove_sandbox_groups();
  }
  CARREL_CO_TRY(launcher_, LauncherClient::start(loop_, worker_, settings_.folder, settings_.lock));
  if (facts_.usr != UsrAccess::writable) co_return Result<>();
  const wire::LauncherCall prepare = wire::Prepare{plan_shifted_usr(facts_.ids)};
  const auto prepared = co_await launcher_->ask(prepare);
  if (!prepared && launcher_->alive()) {
    log_info(concat("/usr will be mirrored: ", prepared.error().message));
    facts_.usr = UsrAccess::mirrored;
    if (host_image_) host_image_->mirror_usr();
  }
  co_return Result<>();
}

Task<Result<>> NamespaceBackend::make_ready() {
  const Mutex::Lock lock = co_await getting_ready_.lock();
  if (unusable_) co_return std::unexpected(*unusable_);
  if (!launcher_ || !launcher_->alive()) {
    pools_.clear();
    CARREL_CO_CHECK(co_await start_launcher());
  }
  if (host_image_ && host_image_->may_be_stale()) {
    const auto job = [&] { return host_image_->generate(); };
    CARREL_CO_TRY(const std::string image, co_await worker_.run(job));
    if (std::exchange(image_, image) != image) pools_.clear();
  }
  co_return Result<>();
}

Result<> NamespaceBackend::check(const Environment& environment, const Image& image) const {
  // If the backend is unusable, start() reports why. That error is more useful than one about
  // limits.
  if (unusable_) return {};
  return check_machine(environment.limits, image, facts_);
}

Limits NamespaceBackend::limits_of(const Environment& environment) const {
  return environment.limits.with_defaults(unusable_ ? Limits() : default_limits(facts_.size));
}

Result<> NamespaceBackend::check_ready() const {
  constexpr uint64_t kRoomToStart = uint64_t{1} << 20U;
  if (unusable_) return std::unexpected(*unusable_);
  const DiskRoom room = room_on_disk(settings_.folder);
  if (room.total > 0 && room.free < kRoomToStart)
    return fail_errno("start a sandbox in", settings_.folder, ENOSPC);
  return {};
}

bool NamespaceBackend::is_disk_nearly_full() const {
  const DiskRoom room = room_on_disk(settings_.folder);
  return room.free < disk_reserve(room.total);
}

// The watchdog's verdict can be old, since it rests while no sandbox runs.
bool NamespaceBackend::has_flooded_disk(const std::string& tenant) const {
  return watchdog_ && watchdog_->is_restricted(tenant) && is_disk_nearly_full();
}

Task<Result<std::vector<MountSource>>> NamespaceBackend::locate(const Boundary* boundary,
                                                                bool is_attached) {
  return locator_.locate(boundary, is_attached);
}

Result<std::unique_ptr<LocalMachine>> NamespaceBackend::launch(SandboxLayout sandbox_layout,
                                                               std::shared_ptr<Fd> volume) {
  if (unusable_) return std::unexpected(*unusable_);
  if (!launcher_ || !launcher_->alive())
    return fail(Code::provider_unavailable, "the launcher ended", "try again");
  sandbox_layout.host_image = image_;
  sandbox_layout.on_volume = volume != nullptr;
  return LocalMachine::launch({.loop = loop_,
                               .launcher = launcher_,
                               .disks = disks_,
                               .facts = facts_,
                               .pass_descriptors = settings_.pass_descriptors},
                              sandbox_layout, std::move(volume));
}

Task<Result<std::unique_ptr<Machine>>> NamespaceBackend::start(MachineSpec spec) {
  return start(LocalSpec{spec.keep, spec.disk, spec.image, plan_bundles(spec.bundles),
                         spec.limits.disk_bytes, spec.owner, spec.user, spec.build});
}

Task<Result<std::unique_ptr<Machine>>> NamespaceBackend::start(LocalSpec spec) {
  CARREL_CO_TRY(std::unique_ptr<LocalMachine> machine, co_await take_or_launch(spec));
  machine->subject()->sandbox.owner = spec.owner;
  if (watchdog_) watchdog_->watch(machine->subject());
  co_return machine;
}

Task<Result<std::unique_ptr<LocalMachine>>> NamespaceBackend::take_or_launch(LocalSpec spec) {
  CARREL_CO_CHECK(co_await make_ready());
  if (spec.disk.empty() && !spec.disk_bytes && !spec.build) {
    if (auto blank = pools_.take(spec.keep, *spec.image, spec.bundles, spec.user)) {
      // If the pooled machine has died, a new one is launched below. The cause, such as a full
      // disk, may have passed, so it is no reason to refuse the caller.
      const bool is_there = co_await blank->has_started();
      if (is_there) co_return blank;
    }
  }
  if (!spec.image->layers.empty())
    CARREL_CO_CHECK(co_await disks_.require_layers(spec.image.get()));
  const std::string name = random_id();
  SandboxLayout sandbox_layout{.sandbox = name,
                               .keep = spec.keep,
                               .existing_disk = spec.disk,
                               .image = *spec.image,
                               .bundles = spec.bundles,
                               .user = spec.user,
                               .build = spec.build};
  if (spec.build) CARREL_CO_CHECK(co_await disks_.make_build_caches(*spec.build));
  std::shared_ptr<Fd> volume;
  if (!spec.disk.empty()) {
    CARREL_CO_TRY(volume, co_await disks_.make_ready(spec.disk, spec.disk_bytes));
    CARREL_CO_CHECK(co_await disks_.add_sealed_layers(&sandbox_layout));
  } else if (spec.disk_bytes) {
    CARREL_CO_TRY(volume, co_await disks_.draft_volume(name, *spec.disk_bytes));
  }
  auto machine = launch(std::move(sandbox_layout), std::move(volume));
  if (!machine) disks_.discard_draft(name);
  co_return machine;
}

Task<std::vector<Finding>> NamespaceBackend::diagnose() {
  std::vector<Finding> findings;
  // On a full disk the probes would fail too, and name other causes.
  if (const Result<> ready = check_ready(); !ready && is_out_of_space(ready.error())) {
    findings.push_back(
        {"disk", Finding::Verdict::failed, ready.error().message,
         "`carrel df` shows what takes the room; `carrel rm` and `carrel prune` free it"});
    co_return findings;
  }
  Result<std::string> reply;
  if (const Result<> ready = co_await make_ready(); !ready) {
    reply = std::unexpected(ready.error());
  } else {
    const wire::LauncherCall probe = wire::Probe{};
    reply = co_await launcher_->ask(probe);
  }
  if (!reply) {
    findings.push_back(
        {"launcher", Finding::Verdict::failed, reply.error().message, reply.error().hint});
    co_return findings;
  }
  const NamespaceSettings settings = read_namespace_settings();
  for (wire::Feature& feature :
       wire::decode<std::vector<wire::Feature>>(*reply).value_or(std::vector<wire::Feature>())) {
    findings.push_back(diagnose_feature(feature.name, std::move(feature.problem), settings));
  }
  findings.push_back(diagnose_default_limits(facts_));
  findings.push_back(diagnose_users(facts_.ids));
  findings.push_back(diagnose_usr(facts_));
  findings.push_back(diagnose_room(read_ceilings(facts_.ids)));
  co_return findings;
}

}  // namespace carrel::local
