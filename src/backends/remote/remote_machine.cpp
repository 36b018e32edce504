#include "backends/remote/remote_machine.h"
#include "lib/async/pipes.h"
#include "lib/base/text.h"
#include "model/plan/plan.h"

namespace carrel::remote {

struct RemoteMachine::Life {
  Life(Loop& loop, std::shared_ptr<SshHost> at, std::shared_ptr<Channel> started, Fd socket)
      : ssh_host(std::move(at)),
        call(std::move(started)),
        guest(loop, std::move(socket)),
        changed(loop) {}

  std::shared_ptr<SshHost> ssh_host;
  std::shared_ptr<Channel> call;
  // The other end of the socket pair that take_stream() returns.
  WatchedFd guest;
  Event changed;
  std::string disk;
  std::shared_ptr<Channel> ending;
  std::optional<Result<std::string>> outcome;
  Action when_ended;
  StopHandler before_forced_stop;
};

DiskName split_disk_name(std::string_view disk) {
  const size_t colon = disk.find(':');
  if (colon == std::string_view::npos) return {"", std::string(disk)};
  return {std::string(disk.substr(0, colon)), std::string(disk.substr(colon + 1))};
}

Task<Result<std::unique_ptr<RemoteMachine>>> RemoteMachine::start(Loop* loop,
                                                                  std::shared_ptr<SshHost> ssh_host,
                                                                  const MachineSpec* spec) {
  wire::StartMachine request{
      spec->keep == Keep::keep, split_disk_name(spec->disk).name, {}, spec->limits};
  for (const BundleMount& each : plan_bundles(spec->bundles)) {
    Result<> sent = co_await ssh_host->send_bundle(each.folder);
    if (!sent)
      co_return fail(
          Code::provider_unavailable,
          concat("the bundle for ", each.target, " could not be sent: ", sent.error().message),
          sent.error().hint);
    request.bundles.push_back({each.folder, each.target});
  }
  CARREL_CO_TRY(SocketPair pair, make_bulk_socket_pair());
  set_nonblocking(pair.theirs.get());
  const auto life =
      std::make_shared<Life>(*loop, ssh_host, ssh_host->call(request), std::move(pair.theirs));
  CARREL_CO_TRY(const wire::Frame first, co_await life->call->next());
  if (first.kind != wire::Kind::data || first.stream != wire::Stream::err ||
      first.payload.size() > 64 || !from_hex(first.payload))
    co_return fail(Code::protocol_error, "carrel-host did not name the sandbox's disk");
  life->disk = concat(ssh_host->id(), ":", first.payload);
  loop->spawn(receive(life));
  loop->spawn(transmit(life));
  co_return std::make_unique<RemoteMachine>(life, std::move(pair.ours));
}

Task<> RemoteMachine::receive(std::shared_ptr<Life> life) {
  while (!life->outcome) {
    const Result<wire::Frame> frame = co_await life->call->next();
    if (!frame) life->outcome = std::unexpected(frame.error());
    if (frame && frame->kind == wire::Kind::result) life->outcome = printable(frame->payload);
    if (frame && frame->kind == wire::Kind::data) co_await write_all(&life->guest, frame->payload);
  }
  life->guest.close();
  life->call->close();
  life->changed.notify();
  if (life->when_ended) std::exchange(life->when_ended, nullptr)();
}

Task<> RemoteMachine::transmit(std::shared_ptr<Life> life) {
  co_await life->call->write_from(wire::Stream::in, &life->guest);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
RemoteMachine::~RemoteMachine() {
  RemoteMachine::end();
  if (unless_kept_) unless_kept_();
}

void RemoteMachine::when_ended(Action action) {
  if (life_->guest.get() < 0) return action();
  life_->when_ended = std::move(action);
}

void RemoteMachine::before_forced_stop(StopHandler handler) {
  life_->before_forced_stop = std::move(handler);
}

Machine::StopHandler RemoteMachine::stop_announcer() const {
  return [weak = std::weak_ptr(life_)](const std::string& cause) {
    const auto life = weak.lock();
    if (life && life->before_forced_stop) life->before_forced_stop(cause);
  };
}

std::string RemoteMachine::disk() const { return life_->disk; }

Task<Result<>> RemoteMachine::ask(wire::HostCall request) const {
  const std::shared_ptr<SshHost> ssh_host = life_->ssh_host;
  CARREL_CO_CHECK(co_await ssh_host->ask(std::move(request)));
  co_return Result<>();
}

Task<Result<>> RemoteMachine::keep_disk() {
  unless_kept_ = nullptr;
  return ask(wire::KeepDisk{life_->call->id()});
}

Task<Result<>> RemoteMachine::enforce(Limits limits) {
  return ask(wire::EnforceLimits{life_->call->id(), limits});
}

Task<Result<>> RemoteMachine::mount(MountPlan /*plan*/) {
  co_return fail(Code::unenforceable, "a sandbox on another machine has no mounts",
                 "move files with `carrel cp`");
}

Task<Result<>> RemoteMachine::attach(std::string digest, std::string target) {
  CARREL_CO_CHECK(co_await life_->ssh_host->send_bundle(bundle_folder(digest)));
  const wire::HostCall request = wire::AttachBundle{life_->call->id(), digest, target};
  co_return co_await ask(request);
}

void RemoteMachine::end() {
  if (!life_->outcome && !life_->ending)
    life_->ending = life_->ssh_host->call(wire::EndMachine{life_->call->id()});
}

Task<Result<std::string>> RemoteMachine::ended() {
  const std::shared_ptr<Life> life = life_;
  while (!life->outcome) co_await life->changed.wait();
  co_return *life->outcome;
}

}  // namespace carrel::remote
