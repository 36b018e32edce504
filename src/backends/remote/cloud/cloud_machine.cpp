#include "backends/remote/cloud/cloud_machine.h"
#include "backends/remote/host_setup.h"
#include "backends/remote/remote_machine.h"
#include "lib/async/log.h"
#include "lib/async/time_limit.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "model/config/daemon_settings.h"

namespace carrel::remote {

namespace {

using namespace std::chrono_literals;

constexpr auto kExtensionInterval = 60s;
// The stop is delayed so that a reset, or a wake that follows at once, need not wait for it.
constexpr auto kStopDelay = 500ms;
constexpr Clock::duration kLongestRetryDelay = 30s;
constexpr auto kLastChance = 10s;
// Time for a sandbox's processes to end and its files to be written, before its machine is stopped.
constexpr auto kNoticeOfForcedStop = 15s;
// How long to keep trying to destroy a machine that a changed key does not find, in case the
// earlier key comes back.
constexpr auto kLongestDoubt = 7 * 24h;

// Whether both settings would find the same machine by its name.
bool finds_same_machine(const ProviderSettings& one, const ProviderSettings& other) {
  return std::tie(one.kind, one.url, one.connect, one.folder) ==
         std::tie(other.kind, other.url, other.connect, other.folder);
}

}  // namespace

CloudMachine::CloudMachine(const CloudMachineParts& parts, db::CloudMachineRow row)
    : parts_(parts), row_(std::move(row)), vendor_mutex_(parts.loop), changed_(parts.loop) {}

Result<std::unique_ptr<Vendor>> CloudMachine::vendor_with(const ProviderSettings& settings) const {
  CARREL_TRY(std::string key, parts_.secrets.expand_header(settings.api_key, "its `key`"));
  VendorParts parts{parts_.loop, parts_.http_client, row_, std::move(key)};
  parts.row.settings = settings;
  if (settings.kind == kE2bProvider) return e2b_vendor(parts);
  if (settings.kind == kDaytonaProvider) return daytona_vendor(parts);
  if (settings.kind == kCommandProvider) return command_vendor(parts);
  return fail(Code::unknown_provider,
              concat("there is no provider of the kind ", quote(settings.kind)),
              "use the Carrel that made this machine");
}

std::string CloudMachine::account_of(const ProviderSettings& settings) const {
  const Result<std::string> key = parts_.secrets.expand_header(settings.api_key, "");
  if (!key) return "";
  return to_hex(keyed_hash(row_.name, settings.kind == kCommandProvider
                                          ? join(environment_variables(kEngineVariables), "\n")
                                          : *key));
}

void CloudMachine::learn_from(const ProviderSettings& settings) {
  if (!finds_same_machine(settings, row_.settings) || account_of(settings) != row_.account) return;
  const bool differs = std::tie(settings.stop, settings.destroy, settings.api_key) !=
                       std::tie(row_.settings.stop, row_.settings.destroy, row_.settings.api_key);
  if (!differs) return;
  row_.settings = settings;
  if (!last_error_.empty()) make_due({});
}

Task<Result<>> CloudMachine::save(db::CloudMachineRow row) {
  if (row != row_) CARREL_CO_CHECK(co_await parts_.queries.save_cloud_machine(row));
  row_ = std::move(row);
  co_return Result<>();
}

Task<Result<>> CloudMachine::create(Keep keep, Cancellation* cancellation) {
  CARREL_CO_TRY(const auto vendor, vendor_with(row_.settings));
  db::CloudMachineRow intent = row_;
  intent.is_running = true;
  intent.account = account_of(row_.settings);
  intent.doubt_until_ms = unix_milliseconds() + (2 * kLongestCreation / 1ms);
  CARREL_CO_CHECK(co_await save(intent));
  const Vendor::Made made = co_await vendor->create(keep == Keep::keep, cancellation);
  if (made.id || !made.is_in_doubt) intent.doubt_until_ms = 0;
  intent.id = made.id.value_or("");
  // A `create` command that fails may have made part of a machine, but a service that refuses has
  // made nothing.
  intent.is_running = made.id || made.is_in_doubt || row_.settings.kind == kCommandProvider;
  CARREL_CO_CHECK(co_await save(intent));
  CARREL_CO_CHECK(made.id);
  log_info("made a machine", Details().add("machine", machine_name(row_)).add("id", row_.id));
  co_return Result<>();
}

Task<Result<>> CloudMachine::connect(const MachineSpec* spec, Cancellation* cancellation) {
  const ProviderSettings& settings = spec->remote.value();
  CARREL_CO_TRY(const auto vendor, vendor_with(settings));
  CARREL_CO_TRY(const HostSetup setup, co_await HostSetup::for_cloud_machine(&parts_.loop));
  db::CloudMachineRow next = row_;
  next.is_running = true;
  CARREL_CO_CHECK(co_await save(next));

  CARREL_CO_TRY(const auto shell, co_await vendor->connect(cancellation));
  shell->interrupt_on(cancellation);
  prepare_for_forced_stop(*vendor);
  const wire::HostOptions host_options = vendor->host_options();
  const std::string script = setup.script(host_options) + "\n";
  Result<> ready = co_await shell->send(script);
  if (ready) ready = co_await setup.complete(shell.get(), kLongestCreation);
  if (!ready) {
    const Shell::ExitInfo exit_info = co_await shell->end();
    co_return std::unexpected(ready.error().hint.empty() ? vendor->explain(ready.error(), exit_info)
                                                         : ready.error());
  }
  const SshHost::Options options{
      machine_name(row_), {row_.name, spec->disk.empty()}, parts_.bundles, host_options.is_paced};
  auto opened = co_await SshHost::open(&parts_.loop, shell, options, cancellation);
  reached_wrong_machine_ = !opened && opened.error().code == Code::conflict;
  CARREL_CO_TRY(ssh_host_, std::move(opened));
  next.settings = settings;
  next.account = account_of(settings);
  co_return co_await save(next);
}

Task<Result<std::unique_ptr<Machine>>> CloudMachine::bring_up(const MachineSpec* spec,
                                                              Cancellation* cancellation) {
  const ProviderSettings& settings = spec->remote.value();
  if (settings.kind != row_.settings.kind) co_return files_elsewhere(row_.settings.place());
  if (spec->disk.empty()) CARREL_CO_CHECK(co_await create(spec->keep, cancellation));
  const Result<> connected = co_await connect(spec, cancellation);
  // Changed settings may fail to find a machine that still exists, so not_found proves nothing
  // here.
  if (!connected && connected.error().code == Code::not_found &&
      (!finds_same_machine(settings, row_.settings) || account_of(settings) != row_.account))
    co_return files_elsewhere(concat(row_.settings.place(), ", as its key or settings were then"));
  CARREL_CO_CHECK(connected);

  const std::shared_ptr<SshHost> ssh_host = ssh_host_;
  Result<> ready = co_await ssh_host->claim_state_folder({}, 0);
  Result<std::unique_ptr<RemoteMachine>> started;
  if (ready) started = co_await RemoteMachine::start(&parts_.loop, ssh_host, spec);
  if (ready && !started) ready = std::unexpected(started.error());
  // The connection has just shown that the machine exists, so it must not be reported as gone.
  if (!ready && ready.error().code == Code::not_found)
    ready.error().code = Code::provider_unavailable;
  CARREL_CO_CHECK(ready);
  const auto self = shared_from_this();
  const bool keeps_files = spec->keep == Keep::keep;
  if (spec->disk.empty()) (*started)->unless_kept([self] { self->doom(); });
  announce_stop_ = (*started)->stop_announcer();
  (*started)->when_ended(
      [self, keeps_files] { self->parts_.loop.spawn(release(self, keeps_files)); });
  co_return std::move(*started);
}

Task<Result<std::unique_ptr<Machine>>> CloudMachine::start(const MachineSpec* spec) {
  const auto self = shared_from_this();
  while (ssh_host_) co_await changed_.wait();
  const Mutex::Lock lock = co_await vendor_mutex_.lock();
  const TimeLimit limit(parts_.loop, 3 * kLongestCreation, nullptr);
  Result<std::unique_ptr<Machine>> machine = fail(Code::daemon_unavailable, "");
  starting_ = limit.get();
  if (!is_interrupted_) machine = co_await bring_up(spec, limit.get());
  starting_ = nullptr;
  if (machine) {
    last_error_.clear();
    make_due(kExtensionInterval);
    co_return machine;
  }
  co_await release(self, !spec->disk.empty());
  if (is_interrupted_) co_return daemon_stopping();
  co_return machine;
}

Task<> CloudMachine::release(std::shared_ptr<CloudMachine> self, bool keeps_files) {
  if (const std::shared_ptr<SshHost> ssh_host = self->ssh_host_)
    co_await ssh_host->close("its sandbox has ended");
  self->ssh_host_.reset();
  self->forced_stop_.reset();
  self->is_doomed_ = self->is_doomed_ || !keeps_files;
  self->make_due(self->is_doomed_ ? 0ms : kStopDelay);
}

void CloudMachine::make_due(Clock::duration delay) {
  due_ = Clock::now() + delay;
  retry_delay_ = {};
  changed_.notify();
}

void CloudMachine::prepare_for_forced_stop(const Vendor& vendor) {
  forced_stop_.reset();
  if (const auto stop = vendor.forced_stop()) {
    forced_stop_.emplace(parts_.loop, stop->at - kNoticeOfForcedStop - Clock::now(),
                         [this, cause = stop->cause] {
                           if (announce_stop_) announce_stop_(cause);
                         });
  }
}

void CloudMachine::doom() {
  if (!std::exchange(is_doomed_, true)) make_due({});
}

void CloudMachine::check_heartbeat() {
  if (ssh_host_) ssh_host_->check_heartbeat();
}

void CloudMachine::interrupt() {
  is_interrupted_ = true;
  if (starting_ != nullptr && ssh_host_) ssh_host_->end("the daemon is stopping");
  if (starting_ != nullptr) starting_->cancel();
  // An action that is under way must not delay the daemon's shutdown for long.
  if (working_ != nullptr && !grace_) {
    grace_.emplace(parts_.loop, kLastChance, [this] {
      if (working_ != nullptr) working_->cancel();
    });
  }
}

void CloudMachine::close() {
  interrupt();
  is_closed_ = true;
  if (ssh_host_) ssh_host_->end("the daemon is stopping");
  changed_.notify();
}

CloudMachine::PendingAction CloudMachine::next_action() const {
  if (ssh_host_) return ssh_host_->alive() ? PendingAction::extend : PendingAction::none;
  if (is_doomed_) return PendingAction::destroy;
  return row_.is_running ? PendingAction::stop : PendingAction::none;
}

Task<Result<bool>> CloudMachine::perform(PendingAction action, Cancellation* cancellation) {
  const bool was_never_made =
      row_.id.empty() && !row_.is_running && row_.settings.kind != kCommandProvider;
  if (action == PendingAction::destroy && (was_never_made || reached_wrong_machine_))
    co_return true;
  CARREL_CO_TRY(const auto vendor, vendor_with(row_.settings));
  if (action == PendingAction::extend) {
    CARREL_CO_CHECK(co_await vendor->extend(cancellation));
    if (ssh_host_) prepare_for_forced_stop(*vendor);
  }
  if (action == PendingAction::stop) {
    if (!reached_wrong_machine_) CARREL_CO_CHECK(co_await vendor->stop(cancellation));
    db::CloudMachineRow next = row_;
    next.is_running = false;
    CARREL_CO_CHECK(co_await save(next));
  }
  if (action != PendingAction::destroy) co_return false;
  co_return co_await destroy(vendor.get(), cancellation);
}

Task<Result<bool>> CloudMachine::destroy(Vendor* vendor, Cancellation* cancellation) {
  // A machine whose creation was interrupted may still appear, so the destroy is repeated until
  // `doubt_until_ms`.
  const bool is_certain = unix_milliseconds() >= row_.doubt_until_ms;
  CARREL_CO_TRY(const bool was_there, co_await vendor->destroy(cancellation));
  if (account_of(row_.settings) == row_.account)
    co_return is_certain || (!row_.id.empty() && was_there);
  if (was_there || (is_certain && row_.doubt_until_ms != 0)) co_return true;
  db::CloudMachineRow next = row_;
  if (next.doubt_until_ms == 0) next.doubt_until_ms = unix_milliseconds() + (kLongestDoubt / 1ms);
  CARREL_CO_CHECK(co_await save(next));
  co_return fail(Code::provider_unavailable,
                 "its key, or its engine, is not the one that last reached it");
}

Task<> CloudMachine::tend() {
  for (bool is_last = false; !is_last;) {
    const bool is_due =
        is_closed_ ? !ssh_host_ : next_action() != PendingAction::none && Clock::now() >= due_;
    if (!is_due) {
      const bool has_deadline = !is_closed_ && next_action() != PendingAction::none;
      co_await changed_.wait_until(has_deadline ? std::optional(due_) : std::nullopt);
      continue;
    }
    const Mutex::Lock lock = co_await vendor_mutex_.lock();
    const PendingAction action = next_action();
    is_last = is_closed_ && !ssh_host_;
    if (action == PendingAction::none || (!is_last && Clock::now() < due_)) continue;

    const TimeLimit limit(parts_.loop, is_last ? Clock::duration(kLastChance) : kLongestCreation,
                          nullptr);
    const Clock::time_point was_due = due_;
    working_ = limit.get();
    Result<bool> is_over = co_await perform(action, limit.get());
    working_ = nullptr;
    grace_.reset();
    if (is_over.value_or(false)) {
      const Result<> forgotten = co_await parts_.queries.delete_cloud_machine(row_.name);
      if (forgotten) co_return;
      is_over = std::unexpected(forgotten.error());
    }
    const std::string error = is_over ? "" : is_over.error().message;
    if (std::exchange(last_error_, error) != error && !is_over)
      log_error("a provider could not tend a machine: " + error,
                Details().add("machine", machine_name(row_)));
    if (due_ != was_due) continue;
    retry_delay_ = std::clamp<Clock::duration>(2 * retry_delay_, 250ms, kLongestRetryDelay);
    due_ = Clock::now() +
           (action == PendingAction::extend && is_over ? kExtensionInterval : retry_delay_);
  }
}

std::optional<Finding> CloudMachine::diagnose() const {
  if (last_error_.empty() || next_action() == PendingAction::none) return std::nullopt;
  constexpr std::array kActionNames{"", "kept running", "stopped", "destroyed"};
  return Finding{"machine " + machine_name(row_), Finding::Verdict::limited,
                 concat("it could not be ", kActionNames.at(std::to_underlying(next_action())),
                        " at ", row_.settings.place(), ": ", last_error_),
                 "it may still cost money; the daemon tries every 30 seconds"};
}

}  // namespace carrel::remote
