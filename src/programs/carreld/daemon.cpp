#include "programs/carreld/daemon.h"

#include <malloc.h>
#include <sys/stat.h>

#include "backends/remote/backend_router.h"
#include "cluster/cluster_placement.h"
#include "cluster/maintenance.h"
#include "db/spare_room.h"
#include "frontends/common/shim.h"
#include "lib/async/log.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "model/plan/layout.h"
#include "programs/carreld/database_setup.h"
#include "programs/carreld/listeners.h"
#include "programs/carreld/restore.h"
#include "services/bookings/templates.h"
#include "services/cells/cells.h"

namespace carrel {
namespace {

using namespace std::chrono_literals;

// Raise this, and migrate, when the layout of the state folder changes.
constexpr uint64_t kStateFormat = 1;
constexpr auto kHeartbeatInterval = 5s;

Result<> check_state_format(const Home& home) {
  if (!exists(home.format_file()))
    return replace_file(home.format_file(), concat(kStateFormat, "\n"), 0600);
  CARREL_TRY(const std::string text, read_file(home.format_file(), 4096));
  if (parse_unsigned(trim(text)) == kStateFormat) return {};
  return fail(Code::version_mismatch,
              concat("the state folder ", quote(home.path()), " has format ", quote(trim(text)),
                     ", and this Carrel knows format ", kStateFormat),
              "use the Carrel that wrote it, or another CARREL_HOME");
}

class Daemon {
 public:
  using OnListening = std::function<void(const std::string&)>;

  Daemon(Home home, const DaemonSettings& settings, Fd lock, DatabaseSetup database_setup,
         std::optional<Port> port)
      : home_(std::move(home)),
        grace_(settings.grace),
        lock_(std::move(lock)),
        port_(std::move(port)),
        port_for_nodes_(std::move(database_setup.port_for_nodes)),
        database_(loop_, std::move(database_setup.database),
                  database_setup.admission ? database_setup.admission->node.id : ""),
        membership_(loop_, database_, this_node(settings), std::move(database_setup.admission)),
        namespaces_(loop_, {.folder = home_.sandboxes(),
                            .lock = lock_.get(),
                            .pool_size = settings.pool_size,
                            .pass_descriptors = settings.pass_descriptors,
                            .is_on_demand = settings.is_on_demand}),
        ssh_hosts_(loop_, database_, install_, {bundle_folder(), settings.pool_size}),
        images_(loop_, database_, home_.sandboxes(), replicator_,
                [this](const Image& image) { namespaces_.forget(image); }),
        secrets_(loop_, database_, secret_key_file(home_, settings), membership_.is_shared()),
        conversations_({loop_, database_, backends_, backends_, environments_, images_, bundles_,
                        event_log_, metrics_, egress_context_,
                        membership_.is_shared() ? cluster_placement_ : single_node_,
                        settings.capacity}),
        cells_(conversations_, settings.pool_size),
        services_{loop_,
                  conversations_,
                  environments_,
                  images_,
                  builds_,
                  bundles_,
                  tokens_,
                  secrets_,
                  approvals_,
                  allowances_,
                  jobs_,
                  cells_,
                  gateway_,
                  turns_,
                  event_log_,
                  metrics_,
                  membership_,
                  replicator_,
                  backups_,
                  sandboxes_,
                  templates_,
                  local_certificates_,
                  home_.path(),
                  port_ ? port_->url() : "",
                  settings.domain,
                  [this] { stop(); },
                  [this] { return listeners_.find_port(home_.path() + "/console-port"); }} {
    conversations_.factory.shim_server = [this](ShimConnection connection) {
      return frontends::serve_shim(&services_, std::move(connection));
    };
  }

  Result<Ending> run(const OnListening& on_listening) {
    if (port_) ending_.address = port_->listener.address.text();
    loop_.on_termination_signal([this] {
      if (stopping_) http_.hurry();
      ending_.is_deposed = false;
      stop();
    });
    loop_.run(live(&on_listening));
    CARREL_CHECK(outcome_);
    return ending_;
  }

 private:
  Task<> live(const OnListening* on_listening) {
    const std::string address = port_ ? port_->url() : "unix:" + home_.socket();
    outcome_ = co_await open();
    if (outcome_) {
      log_info(concat("version ", kVersion, " started, pid ", ::getpid()));
      (*on_listening)(address);
      co_await keep_watch();
    }
    co_await close();
  }

  Task<Result<>> take_in(const db::Change& change) {
    switch (change.topic) {
      case db::Topic::token:
        return tokens_.reload(change.name);
      case db::Topic::secret:
        return secrets_.open();
      case db::Topic::environment:
        return environments_.reload(change.name);
      case db::Topic::images:
        return images_.reload();
      case db::Topic::bundles:
        break;
    }
    // A topic that only a newer node knows also comes here, where it costs a harmless reload.
    return bundles_.open();
  }

  cluster::Membership::Listener cluster_listener() {
    return {.count_sandboxes = [this] { return conversations_.live.count(); },
            .renewed =
                [this] {
                  for (LiveSandbox* sandbox : conversations_.live.all())
                    sandbox->hold_until(membership_.good_until());
                },
            .asked_to_drain = [this] { stop(); },
            .deposed =
                [this] {
                  ending_.is_deposed = !stopping_ || ending_.is_deposed;
                  is_deposed_ = true;
                  http_.hurry();
                  stop();
                },
            .changed = [this](const db::Change& change) { return take_in(change); }};
  }

  Task<Result<>> open() {
    database_.restore_spare_room();
    CARREL_CO_CHECK(co_await membership_.open(cluster_listener()));
    db::ConversationQueries rows(database_);
    CARREL_CO_TRY(const std::set<std::string> disks, co_await rows.disks_in_use());
    CARREL_CO_CHECK(co_await ssh_hosts_.open(&disks));
    co_await namespaces_.open(disks);
    CARREL_CO_CHECK(co_await images_.open());
    CARREL_CO_CHECK(co_await bundles_.open());
    CARREL_CO_CHECK(co_await tokens_.open());
    CARREL_CO_CHECK(co_await keep_revocations(&home_, &tokens_));
    CARREL_CO_CHECK(co_await secrets_.open());
    CARREL_CO_CHECK(co_await cloud_machines_.open(&disks));
    CARREL_CO_CHECK(co_await conversations_.open());
    CARREL_CO_CHECK(co_await finish_restore(&home_, &conversations_.backups));
    CARREL_CO_CHECK(co_await turns_.open());
    CARREL_CO_CHECK(co_await replicator_.open());
    maintenance_.start();
    loop_.spawn(approvals_.keep_watch());
    CARREL_CO_TRY(Fd socket, home_.listen());
    listeners_.open(std::move(socket), std::move(port_), std::move(port_for_nodes_));
    co_return Result<>();
  }

  Task<> keep_watch() {
    while (!stopping_) {
      co_await changed_.wait_until(Clock::now() + kHeartbeatInterval);
      for (const LiveSandbox* sandbox : conversations_.live.all())
        sandbox->link().check_heartbeat();
      ssh_hosts_.check_time();
      cloud_machines_.check_heartbeats();
      egress_context_.check_time();
      http_client_.drop_idle();
      gateway_.check_time();
      turns_.check_time();
      jobs_.check_time();
      templates_.check_time();
      cells_.check_time();
      conversations_.budgets.forget_idle();
      database_.restore_spare_room();
      // A burst of requests leaves free memory between the blocks that are still in use.
      ::malloc_trim(0);
      // With its folder deleted, nobody could reach this daemon again, not even to stop it.
      if (!holds_home()) stop();
    }
  }

  std::string bundle_folder() const { return concat(home_.sandboxes(), "/", layout::kBundles); }

  bool holds_home() const {
    struct stat status{};
    return ::fstat(lock_.get(), &status) != 0 || status.st_nlink > 0;
  }

  void stop() {
    stopping_ = true;
    changed_.notify();
  }

  Task<> close() {
    stop();
    membership_.begin_draining();
    // The local socket stays open meanwhile, so that `status` and `stop` still find us.
    listeners_.close_port();
    // Close approvals first, or calls that wait for one would use up the grace period.
    approvals_.close();
    co_await http_.drain(Clock::now() + grace_);
    if (outcome_ && holds_home()) ::unlink(home_.socket().c_str());
    listeners_.close();
    ssh_hosts_.interrupt();
    cloud_machines_.interrupt();
    co_await turns_.close();
    images_.close();
    bundles_.close();
    gateway_.close();
    cells_.close();
    cluster_placement_.close();
    // Sandboxes first, so that their callers hear why their calls ended.
    co_await conversations_.close();
    co_await templates_.close();
    co_await maintenance_.stop();
    if (outcome_ && !is_deposed_) outcome_ = co_await maintenance_.save_everything();
    ssh_hosts_.close();
    co_await cloud_machines_.close();
    co_await namespaces_.close();
    egress_context_.close();
    co_await http_.close();
    cli_.close();
    event_log_.close();
    // Write the last events before leaving the cluster, because the next owner's events must follow
    // them.
    co_await database_.drain();
    co_await membership_.leave();
    loop_.forget_signals();
    log_info("stopped");
  }

  Loop loop_;
  Home home_;
  std::chrono::milliseconds grace_;
  Fd lock_;
  std::optional<Port> port_;
  std::optional<Port> port_for_nodes_;
  db::Executor database_;
  cluster::Membership membership_;
  cluster::BlobReplicator replicator_{loop_, database_, membership_, home_.sandboxes()};
  Metrics metrics_;
  EventLog event_log_{loop_, database_, metrics_};
  local::NamespaceBackend namespaces_;
  remote::InstallName install_{loop_, home_.path()};
  remote::SshHosts ssh_hosts_;
  Images images_;
  Secrets secrets_;
  EgressContext egress_context_{loop_, database_, secrets_};
  HttpClient http_client_{egress_context_};
  db::CloudMachineQueries cloud_machine_rows_{database_};
  remote::CloudMachines cloud_machines_{
      {loop_, cloud_machine_rows_, secrets_, http_client_, bundle_folder()}, install_};
  BackendRouter backends_{namespaces_, ssh_hosts_, cloud_machines_};
  Bundles bundles_{egress_context_, http_client_,
                   database_,       home_.sandboxes(),
                   replicator_,     [this](const Bundle& bundle) { namespaces_.forget(bundle); }};
  Environments environments_{loop_, database_, images_, bundles_, backends_, secrets_};
  Placement single_node_{membership_.self().name};
  cluster::ClusterPlacement cluster_placement_{database_, membership_, replicator_, backups_,
                                               metrics_};
  ConversationServices conversations_;
  builds::Builds builds_{conversations_};
  cluster::DiskBackups backups_{conversations_.deps, conversations_.registry, replicator_};
  cluster::Maintenance maintenance_{conversations_, membership_, replicator_, backups_};
  Approvals approvals_{loop_, conversations_.conversations, event_log_};
  Tokens tokens_{database_};
  Allowances allowances_{conversations_, approvals_};
  jobs::Jobs jobs_{{loop_, database_, conversations_.conversations, tokens_, conversations_.budgets,
                    home_.sandboxes()}};
  cells::Cells cells_;
  tools::Gateway gateway_{{loop_, conversations_.conversations, conversations_.notices,
                           conversations_.signals, approvals_, tokens_, secrets_, http_client_,
                           event_log_, metrics_, conversations_.budgets, jobs_, cells_}};
  turns::Turns turns_{gateway_, bundles_, database_};
  bookings::Sandboxes sandboxes_{conversations_, membership_, [this](Who who, std::string id) {
                                   return frontends::remove_anywhere(&services_, who, std::move(id),
                                                                     true);
                                 }};
  bookings::Templates templates_{conversations_, sandboxes_, membership_, tokens_};
  Certificates local_certificates_{loop_, secrets_, Certificates::Names::under_localhost};
  frontends::Services services_;
  frontends::CliFrontend cli_{services_};
  frontends::http::Server http_{services_, cli_};
  Listeners listeners_{loop_, cli_, http_};
  Event changed_{loop_};
  bool stopping_ = false;
  Ending ending_;
  bool is_deposed_ = false;
  Result<> outcome_;
};

}  // namespace

Result<Ending> run_daemon(bool on_demand, const Daemon::OnListening& on_listening) {
  CARREL_TRY(DaemonSettings settings, read_daemon_settings(environment_variable));
  settings.is_on_demand = on_demand;
  if (settings.json_logs) log_as_json();
  CARREL_TRY(std::optional<Port> port, open_port(settings));
  CARREL_TRY(Home home, Home::locate());
  CARREL_CHECK(home.prepare());
  // Leave the first caller's directory, so that the daemon does not keep its file system busy.
  if (::chdir("/") != 0) return fail_errno("enter", "/");
  CARREL_TRY(Fd lock, lock_file(home.daemon_lock(), 60));
  db::release_spare_room(home.database());
  if (::ftruncate(lock.get(), 0) != 0) return fail_errno("write", home.daemon_lock());
  write_fully(lock.get(), on_demand ? kStartedOnDemand : kStartedByServe);
  CARREL_CHECK(check_state_format(home));
  CARREL_TRY(DatabaseSetup database_setup, find_database_setup(home, settings));
  return Daemon(std::move(home), settings, std::move(lock), std::move(database_setup),
                std::move(port))
      .run(on_listening);
}

Result<> check_daemon_can_start() {
  CARREL_TRY(const DaemonSettings settings, read_daemon_settings(environment_variable));
  CARREL_CHECK(open_port(settings));
  return check_can_join(settings);
}

Result<> move_database() {
  CARREL_TRY(const DaemonSettings settings, read_daemon_settings(environment_variable));
  CARREL_TRY(const Home home, Home::locate());
  CARREL_TRY(const Fd lock, lock_file(home.daemon_lock(), 60));
  return move_to_cluster(home, settings);
}

}  // namespace carrel
