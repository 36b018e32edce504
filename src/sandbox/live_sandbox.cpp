#include "sandbox/live_sandbox.h"

#include <algorithm>
#include "lib/async/log.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "protocol/notes.h"

namespace carrel {
namespace {

using namespace std::chrono_literals;

// Lets the caller get its reply and exit before the teardown competes with it for a CPU.
constexpr auto kTeardownDelay = 2ms;

Task<> await_stop(Loop* loop, std::shared_ptr<Channel> call, Clock::duration patience) {
  // The guest keeps its own deadlines, unless it is starved.
  const Timer deadline(*loop, patience, [call] { call->close(); });
  std::ignore = co_await call->reply();
}

Task<> end_after(SideTask stopping, std::shared_ptr<Link> link, std::shared_ptr<Machine> /*kept*/) {
  co_await stopping.join();
  link->end("it was released");
}

}  // namespace

LiveSandbox::LiveSandbox(Loop& loop, std::shared_ptr<Machine> machine, std::shared_ptr<Link> link,
                         Origin origin, const BoundaryEnforcer::Parts& enforcer_parts)
    : loop_(loop),
      machine_(std::move(machine)),
      link_(std::move(link)),
      enforcer_(BoundaryEnforcer::start(enforcer_parts, machine_, link_)),
      origin_(std::move(origin)),
      environment_(std::make_shared<Environment>()),
      edits_(loop) {
  machine_->before_forced_stop([weak = std::weak_ptr(enforcer_)](const std::string& cause) {
    if (const auto enforcer = weak.lock()) enforcer->end(cause);
  });
}

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
LiveSandbox::~LiveSandbox() { release(); }

void LiveSandbox::release() {
  if (std::exchange(is_released_, true)) return;
  if (has_services_on_host_files()) begin_stopping_services();
  if (stopping_) return loop_.spawn(end_after(*stopping_, link_, machine_));
  loop_.after(kTeardownDelay, [link = link_, machine = machine_] { link->end("it was released"); });
}

Task<Result<std::shared_ptr<Link>>> connect_to_guest(Loop* loop, std::shared_ptr<Machine> machine) {
  Link::Options options;
  options.when_lost = {Code::sandbox_lost, "the sandbox ended during the call",
                       "the call may have run in part; a conversation's files are kept unless it "
                       "was reset or removed"};
  options.known_cause = [machine] {
    const Kills kills = machine->watchdog_kills();
    return kills.ended_machine ? kills.cause : "";
  };
  options.on_end = [machine](const Error& cause) {
    if (cause.code == Code::protocol_error) {
      log_error(concat("ended the sandbox on disk ", machine->disk(), ": ", cause.message));
    }
    machine->end();
  };
  const auto link = Link::start(*loop, machine->take_stream(), std::move(options));
  const Result<> greeted = co_await link->greeting(60s);
  if (greeted) co_return link;
  if (greeted.error().code == Code::version_mismatch) {
    co_return fail(Code::version_mismatch, concat("the guest is ", greeted.error().message),
                   "install all of Carrel's programs from one release, then run `carrel stop`");
  }
  CARREL_CO_TRY(const std::string ending, co_await machine->ended());
  co_return fail(Code::provider_unavailable,
                 concat("the sandbox did not start: ", greeted.error().message, ", and ", ending),
                 "run `carrel doctor` for the cause and the fix");
}

Task<Result<>> LiveSandbox::adopt(std::shared_ptr<const Environment> environment) {
  if (limits_in_doubt_ || environment->limits != environment_->limits) {
    // A change that fails half way leaves neither the old limits nor the new.
    limits_in_doubt_ = true;
    CARREL_CO_CHECK(co_await machine_->enforce(environment->limits));
    limits_in_doubt_ = false;
  }
  environment_ = std::move(environment);
  co_return Result<>();
}

Task<Result<>> LiveSandbox::attach_bundle(std::shared_ptr<const Bundle> bundle,
                                          std::string folder) {
  if (has_attached_bundle(folder) && attached_bundles_.at(folder) == bundle) co_return Result<>();
  CARREL_CO_CHECK(co_await machine_->attach(bundle->digest, folder));
  attached_bundles_[folder] = std::move(bundle);
  co_return Result<>();
}

StartPoint LiveSandbox::start() const {
  return {origin_.user,
          start_directory(*environment_, *origin_.image, enforcer_->in_force().mounts)};
}

Limits LiveSandbox::limits() const {
  Limits limits = environment_->limits.with_defaults(origin_.default_limits);
  // The disk limit is fixed when the machine starts.
  limits.disk_bytes = origin_.disk_bytes;
  return limits;
}

Kills LiveSandbox::kills() const {
  Kills kills = machine_->watchdog_kills();
  const uint64_t by_kernel = machine_->count_oom_kills();
  kills.count += by_kernel;
  if (by_kernel == 0 || kills.count <= told_kills) return kills;
  const auto limit = limits().memory_bytes;
  const std::string lack =
      concat("memory ran out", limit ? concat(" (its limit is ", format_size(*limit), ")") : "");
  kills.cause = kills.cause.empty() ? lack : concat(lack, ", or because ", kills.cause);
  return kills;
}

std::optional<std::string> LiveSandbox::ended_because() const {
  const Kills kills = machine_->watchdog_kills();
  return kills.ended_machine ? kills.cause : enforcer_->ended_because();
}

uint32_t LiveSandbox::number_of(const Principal& principal) {
  const auto found = std::ranges::find_if(
      principals_, [&](const auto& known) { return known->is_same(principal); });
  const auto number = static_cast<uint32_t>(found - principals_.begin()) + 1;
  if (found == principals_.end()) principals_.push_back(std::make_shared<Principal>(principal));
  return number;
}

void LiveSandbox::reassign(const Principal& from, const Principal& to) {
  for (const std::shared_ptr<Principal>& known : principals_) {
    if (known->is_same(from)) *known = to;
  }
}

std::shared_ptr<const Principal> LiveSandbox::principal(uint32_t number) const {
  if (number == 0 || number > principals_.size()) return nullptr;
  return principals_[number - 1];
}

void LiveSandbox::begin_stopping_services() {
  if (stopping_ || origin_.services.empty() || !alive() || freezer) return;
  const auto call = link_->open(wire::encode(wire::GuestCall(wire::StopServices{})));
  stopping_.emplace(
      loop_,
      await_stop(&loop_, call, wire::StopServices::kPatience * std::ssize(origin_.services) + 2s));
}

Task<> LiveSandbox::stop_services() {
  begin_stopping_services();
  const std::optional<SideTask> stopping = stopping_;
  if (stopping) co_await stopping->join();
}

bool LiveSandbox::has_services_on_host_files() const {
  return !origin_.services.empty() && has_mount(enforcer_->in_force().mounts, MountMode::rw);
}

Task<> LiveSandbox::end(std::string cause) {
  link_->end(cause);
  std::ignore = co_await machine_->ended();
  co_await enforcer_->overlay_sync().finish();
}

void LiveSandbox::hold_until(Clock::time_point until) {
  // A remote sandbox needs no lease: no other node takes it over, and it ends with its link.
  if (origin_.remote || until == Clock::time_point::max() || !alive()) return;
  const wire::Lease lease{
      static_cast<uint64_t>(until.time_since_epoch() / std::chrono::milliseconds(1))};
  link_->note(wire::encode(wire::DaemonNote(lease)));
}

}  // namespace carrel
