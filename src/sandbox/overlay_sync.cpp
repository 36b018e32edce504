#include "sandbox/overlay_sync.h"

#include "lib/async/log.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "sandbox/freeze.h"

namespace carrel {
namespace {

constexpr auto kRefreshInterval = std::chrono::seconds(2);
constexpr size_t kMostGitRemarks = 20;
constexpr size_t kMostCarryAttempts = 20;

std::vector<std::string> hidden_in_work_tree(const HostMount& mount, const OverlayMount& overlay) {
  using Kind = OverlayMount::Kind;
  // The git folder lies at the top of its work tree, or else outside the mount.
  const bool is_nested = overlay.kind == Kind::git && is_within(overlay.target, mount.target);
  const std::string top = is_nested ? parent_of(overlay.target) : mount.target;
  std::vector<std::string> paths;
  for (const Guard& guard : mount.guards) {
    const std::string path = resolve_against(mount.target, guard.path);
    if ((overlay.is_reviewed() || overlay.kind == Kind::git) && guard.hides && !guard.is_fixed() &&
        !mount.is_masked(guard) && path != top && is_within(path, top))
      paths.push_back(path_within(path, top));
  }
  return paths;
}

}  // namespace

void OverlaySync::follow(std::span<const HostMount> mounts) {
  overlays_.clear();
  toolchains_.clear();
  for (const HostMount& mount : mounts) {
    for (const OverlayMount& each : mount.overlays) {
      if (each.inode == 0 || each.is_bind_mount()) continue;
      OverlayMount& overlay = (each.kind == OverlayMount::Kind::toolchain ? toolchains_ : overlays_)
                                  .emplace_back(with_masks(each, mount));
      overlay.hidden = hidden_in_work_tree(mount, each);
    }
  }
  set_timer();
}

Task<bool> OverlaySync::is_current_when_attached() {
  if (overlays_.empty()) co_return true;
  const bool is_written = co_await has_writes();
  co_return !is_written &&
      std::ranges::all_of(overlays_, [](const OverlayMount& each) { return each.hidden.empty(); });
}

void OverlaySync::take(const Result<wire::ChangeReport>& report) {
  const std::vector<std::string> remarks =
      report
          ? report->remarks
          : std::vector{concat("the host's repository lacks the sandbox's latest writes to git: ",
                               report.error().message)};
  for (const std::string& remark : remarks) {
    if (remarks_.size() < kMostGitRemarks && std::ranges::count(remarks_, remark) == 0)
      remarks_.push_back(remark);
  }
}

Task<Result<wire::ChangeReport>> OverlaySync::while_frozen(wire::ChangesCall call) {
  const wire::GuestCall request = wire::Freeze{};
  CARREL_CO_TRY(const std::shared_ptr<Channel> freezer,
                co_await frozen_by(link_->open(wire::encode(request))));
  auto report = co_await machine_->on_changes(call);
  const wire::ChangesCall renew{.action = wire::ChangesCall::Action::renew_copies};
  // The kernel must forget the files that have left the upper layer before anything runs.
  if (call.is_carry() || call.action == renew.action) {
    CARREL_CO_TRY(const Refreshed found, co_await machine_->refresh(overlays_));
    if (found.needs_renewal) {
      if (const auto renewed = co_await machine_->on_changes(renew); !renewed) report = renewed;
      CARREL_CO_CHECK(co_await machine_->refresh(overlays_));
    }
  }
  CARREL_CO_CHECK(co_await thaw(freezer));
  co_return report;
}

Task<Result<>> OverlaySync::sync(bool is_patient, bool with_toolchains) {
  std::vector<OverlayMount> shown = overlays_;
  if (with_toolchains) shown.insert(shown.end(), toolchains_.begin(), toolchains_.end());
  if (shown.empty() || link_->ended()) co_return Result<>();
  CARREL_CO_TRY(const Refreshed found, co_await machine_->refresh(std::move(shown)));
  const bool is_steady = std::exchange(last_writes_, found.writes) == found.writes;
  const bool carries = !found.writes.empty() && (!is_patient || is_steady);
  if (found.writes.empty()) is_behind_ = false;
  if (!carries && !found.needs_renewal) co_return Result<>();
  const wire::ChangesCall call{.action = carries ? wire::ChangesCall::Action::carry
                                                 : wire::ChangesCall::Action::renew_copies};
  // The sandbox runs between two attempts, and git keeps most files open only for a moment.
  for (size_t attempt = 0; attempt < (is_patient || is_behind_ ? 1 : kMostCarryAttempts);
       ++attempt) {
    const Result<wire::ChangeReport> report = co_await while_frozen(call);
    if (link_->ended()) co_return Result<>();
    take(report);
    if (report && report->is_deferred) continue;
    is_behind_ = is_behind_ && !carries;
    co_return Result<>();
  }
  is_behind_ = true;
  if (open_handles_ == 0) set_timer();
  co_return Result<>();
}

Task<Result<>> OverlaySync::before_call() {
  const Mutex::Lock lock = co_await syncing_.lock();
  co_return co_await sync(false, true);
}

Task<> OverlaySync::settle() {
  const Mutex::Lock lock = co_await syncing_.lock();
  if (std::exchange(is_settled_, true) || overlays_.empty()) co_return;
  const bool is_written = co_await has_writes();
  if (!is_written) co_return;
  const Result<> synced = co_await sync(false);
  if (!synced && !link_->ended() && std::ranges::any_of(overlays_, &OverlayMount::is_carried))
    take(std::unexpected(synced.error()));
}

Task<std::vector<std::string>> OverlaySync::after_call() {
  is_settled_ = false;
  co_await settle();
  if (link_->ended()) co_await finish();
  if (is_behind_ && !is_finished_)
    remarks_.emplace_back(
        "a process in the sandbox has git's files open, so the host's repository gets the latest "
        "writes once it has closed them");
  co_return std::exchange(remarks_, {});
}

Task<> OverlaySync::finish() {
  timer_.reset();
  if (std::ranges::none_of(overlays_, &OverlayMount::is_carried)) co_return;
  const Mutex::Lock lock = co_await syncing_.lock();
  if (std::exchange(is_finished_, true)) co_return;
  std::ignore = co_await machine_->ended();
  const wire::ChangesCall call{.action = wire::ChangesCall::Action::carry_last};
  const Result<wire::ChangeReport> report = co_await machine_->on_changes(call);
  if (!report) log_error("could not carry git's writes over: " + report.error().message);
  take(report);
}

void OverlaySync::open_handle() {
  if (++open_handles_ == 1) set_timer();
}

void OverlaySync::close_handle() {
  if (--open_handles_ == 0 && !is_behind_) timer_.reset();
  if (!is_settled_ && !overlays_.empty()) loop_.spawn(settle_alone(shared_from_this()));
}

void OverlaySync::set_timer() {
  if (overlays_.empty() || (open_handles_ == 0 && !is_behind_) || link_->ended()) return;
  timer_.emplace(loop_, kRefreshInterval, [this] { loop_.spawn(tick(shared_from_this())); });
}

Task<> OverlaySync::refresh() {
  Mutex::Lock lock = co_await syncing_.lock();
  const Result<> synced = co_await sync(true);
  lock.reset();
  if (!synced && !link_->ended()) on_failure();
}

Task<> OverlaySync::tick(std::shared_ptr<OverlaySync> self) {
  co_await self->loop_.yield();
  if (std::ranges::any_of(self->overlays_, &OverlayMount::has_masks))
    co_await self->find_new_secrets();
  co_await self->refresh();
  self->set_timer();
}

}  // namespace carrel
