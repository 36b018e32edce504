#include "providers/local/local_provider.h"

#include "base/text.h"
#include "loop/log.h"
#include "providers/local/host_facts.h"

namespace carrel::local {
namespace {

// Long enough for a short command to finish before the refill competes with it for a CPU.
constexpr auto kRefillDelay = std::chrono::milliseconds(3);

}  // namespace

LocalProvider::LocalProvider(Loop& loop, Settings settings)
    : loop_(loop),
      settings_(std::move(settings)),
      worker_(loop),
      disks_(loop, settings_.folder),
      getting_ready_(loop) {}

Result<> LocalProvider::survey(const std::set<std::string>& disks_in_use) {
  CARREL_TRY(facts_, gather_host_facts(settings_.folder));
  CARREL_CHECK(disks_.prepare(facts_.ids));
  disks_.sweep(disks_in_use);
  facts_.cgroups = cgroups_.emplace(settings_.folder).facts();
  CARREL_TRY(host_image_, HostImage::open(settings_.folder, facts_));
  CARREL_TRY(image_, host_image_->generate());
  disks_.sweep_images(image_);
  return {};
}

Task<> LocalProvider::open(std::set<std::string> disks_in_use) {
  const auto job = [&] { return survey(disks_in_use); };
  Result<> opened = co_await worker_.run(job);
  if (!opened) {
    unusable_ = opened.error();
  } else {
    opened = co_await make_ready();
  }
  if (!opened) log_error(concat("no sandbox can be made: ", opened.error().message));
  schedule_refill(Keep::discard);
}

Task<> LocalProvider::close() {
  const Mutex::Lock lock = co_await getting_ready_.lock();
  unusable_ = Error{Code::daemon_unavailable, "the daemon is stopping", "try again"};
  for (Pool& each : pools_) each.blanks.clear();
  if (launcher_) {
    launcher_->stop();
    co_await launcher_->gone();
  }
  cgroups_.reset();
}

Task<Result<>> LocalProvider::start_launcher() {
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
    log_info(concat("/usr will be writable only at its top: ", prepared.error().message));
    facts_.usr = UsrAccess::writable_at_top;
  }
  co_return Result<>();
}

Task<Result<>> LocalProvider::make_ready() {
  const Mutex::Lock lock = co_await getting_ready_.lock();
  if (unusable_) co_return std::unexpected(*unusable_);
  if (!launcher_ || !launcher_->alive()) {
    for (Pool& each : pools_) each.blanks.clear();
    CARREL_CO_CHECK(co_await start_launcher());
  }
  if (host_image_ && host_image_->may_be_stale()) {
    const auto job = [&] { return host_image_->generate(); };
    CARREL_CO_TRY(const std::string image, co_await worker_.run(job));
    if (std::exchange(image_, image) != image) {
      for (Pool& each : pools_) each.blanks.clear();
    }
  }
  co_return Result<>();
}

Result<> LocalProvider::check(const Environment& environment) const {
  // That no sandbox can be had at all is start()'s to report, and the more useful thing to hear.
  if (unusable_) return {};
  return check_limits(environment.limits, facts_.cgroups);
}

Result<std::unique_ptr<LocalMachine>> LocalProvider::launch(Keep keep, const std::string& disk) {
  const Placement placement{
      .sandbox = random_id(), .keep = keep, .existing_disk = disk, .image = image_};
  return LocalMachine::launch({.loop = loop_,
                               .launcher = launcher_,
                               .disks = disks_,
                               .facts = facts_,
                               .pass_descriptors = settings_.pass_descriptors},
                              placement);
}

Task<Result<std::unique_ptr<Machine>>> LocalProvider::start(Keep keep, std::string disk) {
  if (!disk.empty()) CARREL_CO_CHECK(co_await disks_.require(disk));
  CARREL_CO_CHECK(co_await make_ready());
  if (disk.empty()) {
    auto& blanks = pool(keep).blanks;
    std::erase_if(blanks, [](const auto& blank) { return !blank->alive(); });
    schedule_refill(keep);
    if (!blanks.empty()) {
      std::unique_ptr<Machine> blank = std::move(blanks.front());
      blanks.pop_front();
      co_return blank;
    }
  }
  co_return launch(keep, disk);
}

void LocalProvider::schedule_refill(Keep keep) {
  if (settings_.pool_size == 0 || std::exchange(pool(keep).refill_due, true)) return;
  loop_.after(kRefillDelay, [this, keep] { refill(keep); });
}

// Only a taken blank causes a refill, so a machine on which launches fail is not kept busy trying.
void LocalProvider::refill(Keep keep) {
  pool(keep).refill_due = false;
  if (unusable_ || !launcher_ || !launcher_->alive()) return;
  while (pool(keep).blanks.size() < settings_.pool_size) {
    auto blank = launch(keep, "");
    if (!blank) return;
    pool(keep).blanks.push_back(std::move(*blank));
  }
}

size_t LocalProvider::pooled() const {
  size_t count = 0;
  for (const Pool& each : pools_) {
    count += static_cast<size_t>(std::ranges::count_if(each.blanks, &LocalMachine::alive));
  }
  return count;
}

Task<Result<>> LocalProvider::remove_disk(std::string disk) {
  return disks_.remove(std::move(disk));
}

Task<std::vector<Finding>> LocalProvider::diagnose() {
  std::vector<Finding> findings;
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
  findings.push_back(diagnose_users(facts_.ids));
  findings.push_back(diagnose_usr(facts_));
  co_return findings;
}

}  // namespace carrel::local
