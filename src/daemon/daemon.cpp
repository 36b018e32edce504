#include "daemon/daemon.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "api/cli/door.h"
#include "base/files.h"
#include "base/text.h"
#include "base/version.h"
#include "core/daemon_settings.h"
#include "loop/log.h"
#include "providers/local/local_provider.h"

namespace carrel {
namespace {

using namespace std::chrono_literals;

// Raise this, and migrate, when the layout of the state folder changes.
constexpr uint64_t kStateFormat = 1;
constexpr auto kPulseInterval = 5s;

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

bool is_our_user(const Fd& connection) {
  const Result<Peer> peer = peer_of(connection);
  return peer && peer->uid == ::geteuid();
}

class Daemon {
 public:
  Daemon(Home home, const DaemonSettings& settings, Fd lock, store::Sqlite database)
      : home_(std::move(home)),
        lock_(std::move(lock)),
        store_(loop_, std::move(database)),
        provider_(loop_, {.folder = home_.sandboxes(),
                          .lock = lock_.get(),
                          .pool_size = settings.pool_size,
                          .pass_descriptors = settings.pass_descriptors}),
        conversations_(loop_, store_, provider_, settings.most_sandboxes),
        door_{loop_, conversations_, home_.path()},
        changed_(loop_) {}

  Result<> run(const std::function<void(const Home&)>& on_listening) {
    loop_.on_termination_signal([this] { stop(); });
    loop_.run(live(&on_listening));
    return outcome_;
  }

 private:
  Task<> live(const std::function<void(const Home&)>* on_listening) {
    outcome_ = co_await open();
    if (outcome_) {
      log_info(concat("version ", kVersion, " started, pid ", ::getpid()));
      loop_.spawn(accept_clients());
      (*on_listening)(home_);
      co_await keep_watch();
    }
    co_await close();
  }

  Task<Result<>> open() {
    CARREL_CO_TRY(const std::vector<Conversation> stored, co_await store_.list_conversations());
    std::set<std::string> disks;
    for (const Conversation& each : stored) {
      disks.insert(each.disk);
      disks.insert(each.discarded_disk);
    }
    co_await provider_.open(std::move(disks));
    co_await conversations_.open(stored);
    CARREL_CO_TRY(Fd socket, home_.listen());
    listener_ = std::make_unique<WatchedFd>(loop_, std::move(socket));
    co_return Result<>();
  }

  Task<> keep_watch() {
    while (!stopping_) {
      co_await changed_.wait_until(Clock::now() + kPulseInterval);
      conversations_.check_pulses();
      // With its folder deleted, nobody could reach this daemon again, not even to stop it.
      if (!holds_home()) stop();
    }
  }

  bool holds_home() const {
    struct stat status{};
    return ::fstat(lock_.get(), &status) != 0 || status.st_nlink > 0;
  }

  Task<> accept_clients() {
    while (!stopping_) {
      Fd connection(::accept4(listener_->get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (connection) {
        adopt(std::move(connection));
      } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        log_error(fail_errno("accept a caller").error().message);
        co_await changed_.wait_until(Clock::now() + 200ms);
      }
      if (!stopping_) co_await listener_->readable();
    }
  }

  void adopt(Fd connection) {
    if (!is_our_user(connection)) return;
    const uint64_t key = ++clients_seen_;
    clients_[key] = Link::start(
        loop_, std::move(connection),
        {.role = wire::Role::callee,
         .when_lost = {Code::io_error, "the caller has gone", ""},
         .on_call =
             [this](std::shared_ptr<Channel> client, std::string request) {
               loop_.spawn(api::serve_call(&door_, std::move(client), std::move(request)));
             },
         .on_end = [this,
                    key](const Error&) { loop_.post([this, key] { clients_.erase(key); }); }});
  }

  void stop() {
    stopping_ = true;
    changed_.notify();
  }

  Task<> close() {
    stop();
    if (listener_) {
      if (holds_home()) ::unlink(home_.socket().c_str());
      listener_->close();
    }
    // Sandboxes first, so that their callers hear why their calls ended.
    co_await conversations_.close();
    co_await provider_.close();
    for (const auto& [key, client] : clients_) client->end("the daemon was stopped");
    loop_.forget_signals();
    log_info("stopped");
  }

  Loop loop_;
  Home home_;
  Fd lock_;
  store::Store store_;
  local::LocalProvider provider_;
  Conversations conversations_;
  api::Door door_;
  Event changed_;
  std::unique_ptr<WatchedFd> listener_;
  std::map<uint64_t, std::shared_ptr<Link>> clients_;
  uint64_t clients_seen_ = 0;
  bool stopping_ = false;
  Result<> outcome_;
};

}  // namespace

Result<> run_daemon(bool on_demand, const std::function<void(const Home&)>& on_listening) {
  CARREL_TRY(const DaemonSettings settings, read_daemon_settings(environment_variable));
  CARREL_TRY(Home home, Home::locate());
  CARREL_CHECK(home.prepare());
  // So that we keep no file system of the first caller's busy.
  if (::chdir("/") != 0) return fail_errno("enter", "/");
  CARREL_TRY(Fd lock, lock_file(home.daemon_lock(), 60));
  if (::ftruncate(lock.get(), 0) != 0) return fail_errno("write", home.daemon_lock());
  write_fully(lock.get(), on_demand ? kStartedOnDemand : kStartedByServe);
  CARREL_CHECK(check_state_format(home));
  CARREL_TRY(store::Sqlite database, store::Store::open_database(home.database()));
  return Daemon(std::move(home), settings, std::move(lock), std::move(database)).run(on_listening);
}

}  // namespace carrel
