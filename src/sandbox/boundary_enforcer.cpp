#include "sandbox/boundary_enforcer.h"

#include <algorithm>
#include "protocol/guest_calls.h"

#include "egress/own_settings.h"
#include "lib/async/log.h"
#include "lib/async/own_thread.h"
#include "lib/base/text.h"
#include "model/environment/client_settings.h"
#include "model/environment/tool_defaults.h"
#include "model/policy/presets.h"
#include "sandbox/relayed_connection.h"

namespace carrel {
namespace {

// `git add -A` would stop at a hidden file, which it cannot read.
std::string ignore_hidden(std::span<const HostMount> mounts) {
  std::string rules;
  for (const HostMount& mount : mounts) {
    for (const Guard& guard : mount.guards) {
      if (guard.hides && !guard.is_fixed() && !mount.is_masked(guard) &&
          !has_control_character(guard.path))
        rules += concat("\n/", guard.path, "\n");
    }
  }
  return rules;
}

}  // namespace

Task<Result<std::vector<MountSource>>> locate_for_use(Runtime* runtime, const Boundary* boundary,
                                                      bool is_attached) {
  CARREL_CO_TRY(std::vector<MountSource> sources, co_await runtime->locate(boundary, is_attached));
  for (const MountSource& source : sources) {
    if (source.refusal) co_return std::unexpected(*source.refusal);
  }
  co_return sources;
}

BoundaryEnforcer::BoundaryEnforcer(const Parts& parts, std::shared_ptr<Machine> machine,
                                   std::shared_ptr<Link> link)
    : egress_context_(parts.egress_context),
      runtime_(parts.runtime),
      machine_(std::move(machine)),
      link_(std::move(link)),
      denial_tracker_(parts.event_log, parts.key),
      overlay_sync_(std::make_shared<OverlaySync>(parts.egress_context.loop(), machine_, link_)),
      conversation_(parts.key.id),
      narrowing_(parts.narrowing),
      mounts_(parts.egress_context.loop(), machine_,
              [this](const std::string& cause) { end(cause); }),
      changing_(parts.egress_context.loop()) {
  egress_ = std::make_shared<Egress>(
      egress_context_, parts.key,
      Egress::Hooks{
          [this](const wire::DaemonNote& answer) { link_->note(wire::encode(answer)); },
          [this](uint32_t call, Denial denial) { denial_tracker_.record(call, std::move(denial)); },
          [this](uint32_t call, const Address& place, const Error& error) {
            denial_tracker_.record_failure(call, place, error);
          },
          [this](uint32_t call, std::string text) {
            denial_tracker_.record_remark(call, std::move(text));
          }});
}

std::shared_ptr<BoundaryEnforcer> BoundaryEnforcer::start(const Parts& parts,
                                                          std::shared_ptr<Machine> machine,
                                                          std::shared_ptr<Link> link) {
  auto enforcer = std::make_shared<BoundaryEnforcer>(parts, std::move(machine), link);
  // These callbacks keep the enforcer alive until the link ends.
  link->on_note(
      [enforcer](wire::Frame frame) { enforcer->take_note(std::move(frame)); },
      [enforcer] {
        enforcer->egress_->close();
        enforcer->egress_context_.loop().spawn(OverlaySync::finish_alone(enforcer->overlay_sync_));
      });
  enforcer->overlay_sync_->on_failure = [weak = std::weak_ptr(enforcer)] {
    if (const auto self = weak.lock()) self->egress_context_.loop().spawn(renew_overlays(self));
  };
  enforcer->overlay_sync_->find_new_secrets = [weak = std::weak_ptr(enforcer)] {
    return renew_overlays(weak.lock());
  };
  return enforcer;
}

Result<Boundary> BoundaryEnforcer::wanted_for(Boundary declared,
                                              std::span<const Addition> additions) const {
  if (first_mounts_) declared.mounts = *first_mounts_;
  declared.conversation = conversation_;
  declared.network = narrowed(std::move(declared.network), narrowing_);
  return widened(std::move(declared), additions);
}

bool BoundaryEnforcer::can_adopt(const Boundary& declared,
                                 std::span<const Addition> additions) const {
  if (std::ranges::equal(additions, additions_)) return true;
  const auto is_kept = [&](const Addition& each) {
    return !each.is_mount() || std::ranges::count(additions, each) > 0;
  };
  return std::ranges::all_of(additions_, is_kept) && wanted_for(declared, additions);
}

Task<Result<>> BoundaryEnforcer::adopt(std::shared_ptr<const Environment> environment,
                                       std::optional<std::vector<Addition>> additions,
                                       const std::vector<MountSource>* located) {
  const Mutex::Lock lock = co_await changing_.lock();
  if (!environment) environment = environment_;
  if (!additions) additions = additions_;
  if (environment == environment_ && *additions == additions_ && in_force_->mounts.empty() &&
      in_force_->network.presets.empty())
    co_return Result<>();
  const bool had_mounts = !in_force_->mounts.empty();
  CARREL_CO_CHECK(co_await change(std::move(environment), std::move(*additions), located));
  if (!had_mounts) {
    const bool is_current = co_await overlay_sync_->is_current_when_attached();
    if (is_current) co_return Result<>();
  }
  const Result<> shown = co_await overlay_sync_->before_call();
  if (shown) co_return shown;
  // A new sandbox gets its overlays anew.
  end("its mounts could not be refreshed: " + shown.error().message);
  co_return fail(Code::provider_unavailable, shown.error().message, "nothing was run; try again");
}

Task<Result<>> BoundaryEnforcer::follow(std::shared_ptr<const Environment> environment) {
  const Mutex::Lock lock = co_await changing_.lock();
  co_return co_await renew_rules(std::move(environment));
}

Task<Result<>> BoundaryEnforcer::narrow(Narrowing narrowing, std::vector<Addition> additions) {
  const Mutex::Lock lock = co_await changing_.lock();
  narrowing_ = std::move(narrowing);
  additions_ = std::move(additions);
  co_return co_await renew_rules(environment_);
}

Task<Result<>> BoundaryEnforcer::renew_rules(std::shared_ptr<const Environment> environment) {
  std::vector<MountSource> known;
  CARREL_CO_TRY(const Boundary wanted, wanted_for(environment->boundary, additions_));
  known.reserve(wanted.mounts.size());
  for (const HostMount& mount : wanted.mounts) known.push_back(mounts_.source_of(mount));
  co_return co_await change(std::move(environment), additions_, &known);
}

Task<Result<>> BoundaryEnforcer::approve(Addition approved) {
  const Mutex::Lock lock = co_await changing_.lock();
  CARREL_CO_TRY(std::vector<Addition> additions, with_additions(additions_, {&approved, 1}));
  CARREL_CO_CHECK(co_await change(environment_, std::move(additions), nullptr, &approved));
  if (approved.kind != Addition::Kind::approved_path) co_return Result<>();
  // A mask is lifted by a refresh.
  co_return co_await overlay_sync_->before_call();
}

Task<Result<>> BoundaryEnforcer::provide_authority() {
  const Mutex::Lock lock = co_await changing_.lock();
  wants_authority_ = true;
  if (in_force_->has_authority) co_return Result<>();
  co_return co_await renew_rules(environment_);
}

Task<> BoundaryEnforcer::add_own_settings(Network* network, size_t first_preset) {
  if (network->presets.size() == first_preset &&
      std::ranges::count(network->presets, kSshAgentPreset) == 0)
    co_return;
  const auto job = [&] {
    return with_own_settings(*network, std::span(network->presets).subspan(first_preset));
  };
  *network = co_await on_own_thread(&egress_context_.loop(), job);
}

Task<Result<>> BoundaryEnforcer::change(std::shared_ptr<const Environment> environment,
                                        std::vector<Addition> additions,
                                        const std::vector<MountSource>* found,
                                        const Addition* approved) {
  // The environment's mirrors come before a narrowing, which must hold for them too.
  Boundary declared = environment->boundary;
  co_await add_own_settings(&declared.network, 0);
  CARREL_CO_TRY(Boundary wanted, wanted_for(std::move(declared), additions));
  co_await add_own_settings(&wanted.network, environment->boundary.network.presets.size());
  if (first_mounts_) {
    // A process that runs already could reach around a new guard, through its working directory.
    if (adds_guards(*first_mounts_, environment->boundary.mounts)) {
      end("its environment protects or hides more paths");
      co_return fail(Code::provider_unavailable,
                     "the sandbox had paths open that are now guarded, and was ended",
                     "nothing was run; try again");
    }
    // A machine keeps the network that it was started with.
    const Network::Enforcement asked =
        std::exchange(wanted.network.keeping, in_force_->network.keeping);
    if (wanted.network.keeping == Network::Enforcement::open &&
        asked != Network::Enforcement::open) {
      end("its environment no longer accepts an open network");
      co_return fail(Code::provider_unavailable, "the sandbox had an open network, and was ended",
                     "nothing was run; try again");
    }
  }
  // A program that is running may have the variables that name the authority's files.
  wanted.has_authority = wanted.network.ends_tls() || in_force_->has_authority || wants_authority_;
  if (wanted.has_authority) CARREL_CO_CHECK(co_await egress_context_.certificates().prepare());
  std::vector<MountSource> sources;
  if (found != nullptr) {
    sources = *found;
  } else {
    CARREL_CO_TRY(sources,
                  co_await locate_for_use(
                      &runtime_, &wanted,
                      wanted.mounts.size() == in_force_->mounts.size() && approved == nullptr));
  }
  CARREL_CO_CHECK(co_await mounts_.apply(&wanted, std::move(sources), in_force_.get(), approved));
  wanted.git.ignore += ignore_hidden(wanted.mounts);
  overlay_sync_->follow(wanted.mounts);
  put_in_force(std::move(wanted));
  watch_sources(false);
  if (!first_mounts_) first_mounts_ = environment->boundary.mounts;
  environment_ = std::move(environment);
  additions_ = std::move(additions);
  co_return Result<>();
}

void BoundaryEnforcer::put_in_force(Boundary boundary) {
  if (boundary == *in_force_ || link_->ended()) return;
  in_force_ = std::make_shared<Boundary>(std::move(boundary));
  egress_->adopt(in_force_);
  const Network& network = in_force_->network;
  std::vector<Zone> zones = zones_of(in_force_->mounts);
  std::erase_if(zones, [](const Zone& zone) { return zone.is_masked; });
  const wire::Rules rules{
      network.allow,
      std::move(zones),
      in_force_->has_authority ? egress_context_.certificates().authority() : "",
      !machine_->passes_descriptors(),
      in_force_->git,
      client_files(*in_force_),
      std::ranges::count(network.presets, kSshAgentPreset) > 0};
  link_->note(wire::encode(wire::DaemonNote(rules)));
}

void BoundaryEnforcer::take(const wire::HostDenied& denied) {
  using How = wire::HostDenied::How;
  Denial denial = host_denial(*in_force_, {denied.host, denied.port});
  if (denied.how != How::connection) denial.remedy = "it is UDP, and only TCP leaves a sandbox";
  if (denied.how == How::probe ||
      (in_force_->quiet.has_defaults && is_update_check(denied.program, denied.host)))
    denial.quiet = true;
  denial_tracker_.record(denied.call, std::move(denial));
}

Fd BoundaryEnforcer::relayed_socket_for(uint32_t dial) {
  // Relayed connections need their own limit, because a guest can keep them open after the egress
  // stops counting their connections.
  constexpr size_t kMostRelayed = 1024;
  const wire::GuestCall request = wire::CarryConnection{dial};
  std::shared_ptr<Channel> call = link_->open(wire::encode(request));
  if (relayed_count_ >= kMostRelayed) return {};
  ++relayed_count_;
  Result<Fd> socket =
      open_relayed_connection(egress_context_.loop(), std::move(call),
                              [self = shared_from_this()] { --self->relayed_count_; });
  if (!socket) --relayed_count_;
  return std::move(socket).value_or(Fd());
}

void BoundaryEnforcer::take_note(wire::Frame frame) {
  const auto note = wire::decode<wire::GuestNote>(frame.payload);
  if (!note) return link_->end("it sent a malformed note");
  std::visit(Cases{[&](const wire::HostDenied& denied) { take(denied); },
                   [&](const wire::PathDenied& denied) {
                     Denial denial =
                         denied.is_special
                             ? special_file_denial(*in_force_, denied.path)
                             : path_denial(*in_force_, denied.path, denied.changes_folder);
                     if (denied.is_hidden) denial.quiet = true;
                     denial_tracker_.record(denied.call, std::move(denial), denied.is_folder);
                   },
                   [&](const wire::Dial& dial) { egress_->dial(dial); },
                   [&](const wire::LookUp& asked) { egress_->look_up(asked); },
                   [&](const wire::Joined& joined) {
                     egress_->join(joined.id, joined.is_held ? relayed_socket_for(joined.id)
                                                             : std::move(frame.descriptor));
                   },
                   [&](const wire::ShimWaiting& waiting) {
                     if (when_called_) when_called_(waiting);
                   },
                   [&](const wire::FolderMade&) {
                     egress_context_.loop().spawn(renew_overlays(shared_from_this()));
                   },
                   [&](const wire::UsrNeeded&) {
                     if (++usr_requests_ <= wire::UsrNeeded::kMostTimes)
                       egress_context_.loop().spawn(open_usr(shared_from_this()));
                   },
                   [&](const wire::GuardMissing&) {
                     if (!std::exchange(restoring_, true))
                       egress_context_.loop().spawn(restore_guards(shared_from_this()));
                   }},
             *note);
}

Task<> BoundaryEnforcer::renew_overlays(std::shared_ptr<BoundaryEnforcer> self) {
  if (!self || std::exchange(self->is_renewal_waiting_, true)) co_return;
  const Mutex::Lock lock = co_await self->changing_.lock();
  self->is_renewal_waiting_ = false;
  if (self->link_->ended()) co_return;
  const Result<> renewed = co_await self->change(self->environment_, self->additions_, nullptr);
  if (!renewed && !self->link_->ended())
    self->end("its mounts could not be guarded: " + renewed.error().message);
}

void BoundaryEnforcer::watch_sources(bool even_if_same) {
  mounts_.watch_sources(in_force_->mounts, even_if_same,
                        [weak = weak_from_this()](std::string_view name, bool is_folder) {
                          if (const auto self = weak.lock())
                            self->take_host_change(name, is_folder);
                        });
}

void BoundaryEnforcer::take_host_change(std::string_view name, bool is_folder) {
  const auto concerns = [&](const HostMount& mount) {
    return may_need_guard(mount, name, is_folder);
  };
  if (!name.empty() && std::ranges::none_of(in_force_->mounts, concerns)) return;
  has_host_changed_ = true;
  has_new_folder_ = has_new_folder_ || is_folder;
  if (!std::exchange(is_following_host_, true))
    egress_context_.loop().spawn(follow_host(shared_from_this()));
}

Task<> BoundaryEnforcer::follow_host(std::shared_ptr<BoundaryEnforcer> self) {
  co_await self->egress_context_.loop().yield();
  while (std::exchange(self->has_host_changed_, false)) {
    Mutex::Lock lock = co_await self->changing_.lock();
    if (self->link_->ended()) break;
    const Clock::time_point began = Clock::now();
    const std::shared_ptr<const Boundary> before = self->in_force_;
    const bool has_new_folder = std::exchange(self->has_new_folder_, false);
    const Result<> renewed = co_await self->change(self->environment_, self->additions_, nullptr);
    // For a source that is gone, the next call has the error.
    if (!renewed && renewed.error().code == Code::too_large)
      self->end("its mounts could not be guarded: " + renewed.error().message);
    if (renewed && self->in_force_ != before) co_await self->overlay_sync_->refresh();
    // A folder that has been made anew under its old name has lost its watch.
    if (has_new_folder) self->watch_sources(true);
    lock.reset();
    // A build that makes many folders must not have the daemon do nothing else.
    if (self->has_host_changed_)
      co_await self->egress_context_.loop().sleep(3 * (Clock::now() - began));
  }
  self->is_following_host_ = false;
}

Task<> BoundaryEnforcer::open_usr(std::shared_ptr<BoundaryEnforcer> self) {
  const auto is_in_usr = [](const HostMount& mount) { return is_within(mount.target, "/usr"); };
  Result<> opened;
  if (self->usr_requests_ == 1) {
    opened = co_await self->machine_->open_usr();
  } else {
    const Mutex::Lock lock = co_await self->changing_.lock();
    if (std::ranges::none_of(self->in_force_->mounts, is_in_usr))
      opened = co_await self->machine_->reopen_usr();
  }
  if (self->link_->ended()) co_return;
  if (!opened) log_error("could not make /usr writable: " + opened.error().message);
  self->link_->note(wire::encode(wire::DaemonNote(wire::UsrReady{})));
}

Task<> BoundaryEnforcer::restore_guards(std::shared_ptr<BoundaryEnforcer> self) {
  Mutex::Lock lock = co_await self->changing_.lock();
  const std::shared_ptr<const Boundary> boundary = self->in_force_;
  for (const HostMount& mount : boundary->mounts) {
    const MountPlan plan = plan_mount(&mount, mount, self->mounts_.source_of(mount));
    if (plan.guards.empty()) continue;
    const Result<> restored = co_await self->machine_->mount(plan);
    if (!restored && !self->link_->ended())
      log_error("could not guard a path again: " + restored.error().message);
  }
  lock.reset();
  // Each restoration starts a process, so limit the rate for a guest that keeps asking.
  self->egress_context_.loop().after(std::chrono::milliseconds(50),
                                     [self] { self->restoring_ = false; });
}

}  // namespace carrel
