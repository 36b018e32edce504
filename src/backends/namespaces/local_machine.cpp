#include "backends/namespaces/local_machine.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <ranges>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/default_limits.h"
#include "model/plan/layout.h"
#include "model/plan/limit_plan.h"
#include "protocol/codec.h"

namespace carrel::local {

// State shared with clean_up_after(). It outlives the LocalMachine, until the launcher has reaped
// the guest.
struct LocalMachine::Life {
  Context context;
  SandboxLayout sandbox_layout;
  std::shared_ptr<Channel> launch;
  Event changed;
  std::shared_ptr<Fd> volume;
  std::optional<Result<std::string>> outcome;
  bool released = false;
  bool disk_kept = false;
  bool has_overlays = false;
  // Until this is false again, the host may lack something that was committed in an rw mount.
  bool owes_carry = false;
  // By each review mount's target: the version of its source at the last refresh.
  std::map<std::string, uint64_t> shown_versions;
  std::shared_ptr<Watchdog::Subject> subject = std::make_shared<Watchdog::Subject>();
};

Result<std::unique_ptr<LocalMachine>> LocalMachine::launch(Context context,
                                                           const SandboxLayout& sandbox_layout,
                                                           std::shared_ptr<Fd> volume) {
  auto stream = make_socket_pair(SOCK_STREAM);
  if (!stream) return fail(Code::provider_unavailable, stream.error().message, stream.error().hint);
  if (volume && send_with_descriptors(stream->ours.get(), "v", std::array{volume->get()}) != 1) {
    return fail_errno("pass a disk to its sandbox");
  }
  Loop& loop = context.loop;
  auto channel = context.launcher->call(plan_sandbox(sandbox_layout, context.facts),
                                        std::move(stream->theirs));
  auto life = std::make_shared<Life>(std::move(context), sandbox_layout, std::move(channel),
                                     Event(loop), std::move(volume));
  loop.spawn(clean_up_after(life));
  auto machine = std::make_unique<LocalMachine>(life, std::move(stream->ours));
  const MachineFacts& facts = life->context.facts;
  life->subject->sandbox = {
      .disk = machine->disk(),
      .memory_groups = memory_groups(sandbox_layout.sandbox, facts.cgroups.memory),
      .memory_limit = default_limits(facts.size).memory_bytes};
  return machine;
}

Task<> LocalMachine::clean_up_after(std::shared_ptr<Life> life) {
  const Result<wire::Frame> started = co_await life->launch->next();
  Result<std::string> outcome;
  if (started) {
    life->subject->sandbox.guest =
        static_cast<pid_t>(wire::decode<uint32_t>(started->payload).value_or(0));
    if (life->subject->is_restricted) life->subject->apply_restriction();
    outcome = co_await life->launch->reply();
    life->subject->sandbox.guest = 0;
  } else {
    outcome = std::unexpected(started.error());
  }
  life->launch->close();
  if (!life->context.launcher->alive()) co_await life->context.launcher->gone();
  life->volume.reset();
  life->outcome = std::move(outcome);
  life->context.disks.overlays().folder_watches().set(life.get(), {}, nullptr);
  life->changed.notify();
  const SandboxLayout& sandbox_layout = life->sandbox_layout;
  // A throwaway's changes may yet be listed.
  while (life->has_overlays && sandbox_layout.keep == Keep::discard && !life->released)
    co_await life->changed.wait();
  if (sandbox_layout.keep == Keep::discard || sandbox_layout.on_volume ||
      !sandbox_layout.existing_disk.empty()) {
    life->context.disks.discard_scratch(sandbox_layout.sandbox);
  }
  // While a caller holds the machine, that caller may still record the disk as a conversation's.
  while (!life->released) co_await life->changed.wait();
  if (!sandbox_layout.existing_disk.empty() || life->disk_kept) co_return;
  if (life->has_overlays && !life->owes_carry)
    life->context.disks.overlays().discard_git_folders(sandbox_layout.sandbox);
  if (sandbox_layout.on_volume) {
    life->context.disks.discard_draft(sandbox_layout.sandbox);
  } else if (sandbox_layout.keep == Keep::keep) {
    life->context.disks.discard_blank(sandbox_layout.sandbox);
  }
}

LocalMachine::~LocalMachine() {
  LocalMachine::end();
  life_->released = true;
  life_->changed.notify();
}

bool LocalMachine::alive() const { return !life_->launch->over(); }

Task<bool> LocalMachine::has_started() {
  pollfd state{stream_.get(), POLLIN, 0};
  if (::poll(&state, 1, 0) == 0) {
    Fd copy(::fcntl(stream_.get(), F_DUPFD_CLOEXEC, 0));
    if (!copy) co_return true;
    WatchedFd watched(life_->context.loop, std::move(copy));
    // Gives up after a second. A stuck guest is reported later, by the wait for its greeting.
    const Timer patience(life_->context.loop, std::chrono::seconds(1), [&] { watched.close(); });
    co_await watched.readable();
    ::poll(&state, 1, 0);
  }
  co_return (state.revents & (POLLHUP | POLLERR)) == 0;
}

bool LocalMachine::passes_descriptors() const { return life_->context.pass_descriptors; }

std::string LocalMachine::disk() const {
  const SandboxLayout& sandbox_layout = life_->sandbox_layout;
  return sandbox_layout.existing_disk.empty() ? sandbox_layout.sandbox
                                              : sandbox_layout.existing_disk;
}

Task<Result<>> LocalMachine::keep_disk() {
  life_->disk_kept = true;
  const SandboxLayout& sandbox_layout = life_->sandbox_layout;
  if (life_->volume) co_await life_->context.disks.finish_start(life_->volume);
  if (!sandbox_layout.on_volume || !sandbox_layout.existing_disk.empty()) co_return Result<>();
  co_return co_await life_->context.disks.keep_draft(sandbox_layout.sandbox);
}

const std::shared_ptr<Watchdog::Subject>& LocalMachine::subject() const { return life_->subject; }

uint64_t LocalMachine::count_oom_kills() const {
  const std::vector<std::string>& groups = subject()->sandbox.memory_groups;
  uint64_t count = 0;
  for (const std::string& group : groups | std::views::take(has_own_groups_ ? 2 : 1)) {
    const auto events = read_file(oom_file_of(group, life_->context.facts.cgroups.memory));
    count += keyed_number(events.value_or(""), "oom_kill ").value_or(0);
  }
  return count;
}

Task<Result<>> LocalMachine::enforce(Limits asked) {
  const MachineFacts& facts = life_->context.facts;
  has_own_groups_ =
      has_own_groups_ || asked.needs_cgroup() || asked.lifts_memory || asked.lifts_processes;
  // Leaving the default groups must not lift the defaults that the environment says nothing of.
  const Limits limits = has_own_groups_ ? asked.with_defaults(cgroup_defaults(facts)) : asked;
  CARREL_CO_TRY(LimitPlan limit_plan,
                plan_limits(life_->sandbox_layout.sandbox, enforced_, limits, facts.cgroups));
  limit_plan.guest = guest_limits(asked, facts);
  subject()->sandbox.memory_limit = asked.with_defaults(default_limits(facts.size)).memory_bytes;
  subject()->sandbox.guards_disk = asked.guards_disk();
  ViewPlan views{limit_plan.sandbox, facts.ids, limit_plan.views};
  const wire::LauncherCall plan = std::move(limit_plan);
  const auto applied = co_await life_->context.launcher->ask(plan);
  if (!applied) {
    // Some of the new limits may have taken effect. They are recorded so that the next change that
    // omits them lifts them.
    if (!enforced_.memory_bytes) enforced_.memory_bytes = limits.memory_bytes;
    if (!enforced_.processes) enforced_.processes = limits.processes;
    if (!enforced_.cpu_millis) enforced_.cpu_millis = limits.cpu_millis;
    co_return std::unexpected(applied.error());
  }
  enforced_ = limits;
  std::erase_if(views.groups, [&](const auto& view) { return !views_.insert(view.target).second; });
  if (views.groups.empty()) co_return Result<>();
  const wire::LauncherCall show = std::move(views);
  CARREL_CO_CHECK(co_await life_->context.launcher->ask(show));
  co_return Result<>();
}

Task<Result<>> LocalMachine::open_usr() {
  const std::shared_ptr<Life> life = life_;
  CARREL_CO_CHECK(co_await life->context.disks.complete_usr(life->sandbox_layout.host_image));
  const wire::LauncherCall renew =
      ViewPlan{life->sandbox_layout.sandbox, life->context.facts.ids, {}, true};
  CARREL_CO_CHECK(co_await life->context.launcher->ask(renew));
  co_return Result<>();
}

Task<Result<>> LocalMachine::reopen_usr() {
  const std::shared_ptr<Life> life = life_;
  const wire::LauncherCall cover =
      ViewPlan{.sandbox = life->sandbox_layout.sandbox,
               .ids = life->context.facts.ids,
               .second_usr = plan_second_usr(life->sandbox_layout, life->context.facts)};
  CARREL_CO_CHECK(co_await life->context.launcher->ask(cover));
  co_return Result<>();
}

Task<Result<>> LocalMachine::mount(MountPlan plan) {
  plan.sandbox = life_->sandbox_layout.sandbox;
  plan.ids = life_->context.facts.ids;
  plan.folders = overlay_folders();
  plan.user = {life_->sandbox_layout.user.id, life_->sandbox_layout.user.group};
  life_->has_overlays = life_->has_overlays || !plan.overlays.empty();
  life_->owes_carry =
      life_->owes_carry || std::ranges::any_of(plan.overlays, &OverlayMount::is_carried);
  const wire::LauncherCall call = plan;
  const std::shared_ptr<LauncherClient> launcher = life_->context.launcher;
  const Result<std::string> mounted = co_await launcher->ask(call);
  if (mounted) co_return Result<>();
  Error error = mounted.error();
  error.message = concat("the mount at ", quote(plan.target), ": ", error.message);
  // To a client, these two codes would mean that the conversation is missing, or that access to it
  // is denied.
  if (error.code == Code::not_found || error.code == Code::forbidden)
    error.code = Code::unenforceable;
  co_return std::unexpected(error);
}

void LocalMachine::watch_folders(const std::vector<std::string>& folders,
                                 const FolderListener& listener) {
  if (!life_->outcome)
    life_->context.disks.overlays().folder_watches().set(life_.get(), folders, listener);
}

OverlayFolders LocalMachine::overlay_folders() const {
  return OverlayStore::folders_of(disk(), life_->sandbox_layout.keep == Keep::discard);
}

Task<Result<Refreshed>> LocalMachine::refresh(std::vector<OverlayMount> overlays) {
  const std::shared_ptr<Life> life = life_;
  RefreshPlan plan{life->sandbox_layout.sandbox, life->context.facts.ids, overlay_folders(),
                   std::move(overlays)};
  std::map<std::string, uint64_t> versions;
  for (const OverlayMount& each : plan.overlays) {
    if (each.kind != OverlayMount::Kind::review) continue;
    const uint64_t version = versions[each.target] =
        life->context.disks.overlays().watches().version_of(each.source);
    if (version != 0 && version == life->shown_versions[each.target])
      plan.unchanged.push_back(each.target);
  }
  const wire::LauncherCall call = std::move(plan);
  CARREL_CO_TRY(const std::string reply, co_await life->context.launcher->ask(call));
  life->shown_versions = std::move(versions);
  co_return wire::decode<Refreshed>(reply);
}

Task<bool> LocalMachine::has_written_to(std::vector<OverlayMount> overlays) {
  return life_->context.disks.overlays().has_writes(overlay_folders(), std::move(overlays));
}

Task<Result<wire::ChangeReport>> LocalMachine::on_changes(wire::ChangesCall call) {
  const std::shared_ptr<Life> life = life_;
  const OverlayFolders folders = overlay_folders();
  auto report = co_await life->context.disks.on_changes(folders, disk(), call);
  if (call.action == wire::ChangesCall::Action::renew_copies) life->shown_versions.clear();
  if (report && call.action == wire::ChangesCall::Action::carry_last) life->owes_carry = false;
  co_return report;
}

Task<Result<>> LocalMachine::attach(std::string digest, std::string target) {
  // The source is relative to the backend's folder, which is the launcher's working directory.
  return mount({.source = concat(layout::kBundles, "/", bundle_folder(digest)),
                .target = std::move(target),
                .attach = true,
                .keeps_owners = true});
}

void LocalMachine::end() { life_->launch->send(wire::Kind::eof, wire::Stream::in); }

Task<Result<std::string>> LocalMachine::ended() {
  const std::shared_ptr<Life> life = life_;
  while (!life->outcome) co_await life->changed.wait();
  co_return *life->outcome;
}

}  // namespace carrel::local
