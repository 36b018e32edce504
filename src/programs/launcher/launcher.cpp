#include "programs/launcher/launcher.h"

#include <poll.h>
#include <sys/wait.h>

#include <map>

#include "lib/base/scope.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "programs/launcher/mounter.h"
#include "programs/launcher/probe.h"
#include "programs/launcher/sandbox_process.h"
#include "programs/launcher/steps.h"
#include "protocol/codec.h"
#include "protocol/launcher_calls.h"
#include "protocol/transport.h"

namespace carrel::launcher {
namespace {

using wire::Kind;

// The launcher's event loop. It answers the daemon's calls and reaps the sandboxes.
class Launcher {
 public:
  Launcher(Fd children, Filter filter)
      : children_(std::move(children)), filter_(std::move(filter)) {}

  Result<> run() {
    const AtExit leave_nothing([this] { end_all(); });
    for (;;) {
      CARREL_CHECK(wire::flush(wire::kLauncherStream, session_));
      const short events = session_.backlog() > 0 ? POLLIN | POLLOUT : POLLIN;
      std::vector<pollfd> watched{{wire::kLauncherStream, events, 0}, {children_.get(), POLLIN, 0}};
      for (const auto& [channel, report] : mountings_) watched.push_back({report.get(), POLLIN, 0});
      if (::poll(watched.data(), watched.size(), -1) < 0 && errno != EINTR)
        return fail_errno("wait");
      finish_mountings(std::span(watched).subspan(2));
      if (watched[1].revents != 0) reap(WNOHANG);
      if (watched[0].revents == 0) continue;
      CARREL_TRY(const bool open, wire::receive(wire::kLauncherStream, session_));
      if (!open) return {};
      CARREL_CHECK(take_frames());
    }
  }

 private:
  Result<> take_frames() {
    for (;;) {
      CARREL_TRY(std::optional<wire::Frame> frame, session_.next());
      if (!frame) return {};
      if (frame->kind == Kind::open) {
        CARREL_TRY(const auto call, wire::decode<wire::LauncherCall>(frame->payload));
        std::visit([&](const auto& each) { answer(*frame, each); }, call);
        // Launches take a while, so a reply must not wait for the rest of the batch.
        CARREL_CHECK(wire::flush(wire::kLauncherStream, session_));
      } else if (const auto found = sandboxes_.find(frame->channel); found != sandboxes_.end()) {
        found->second.kill();
      }
    }
  }

  void answer(const wire::Frame& request, const Plan& plan) {
    auto sandbox = SandboxProcess::launch(plan, request.descriptor, filter_);
    if (!sandbox) return reply(request.channel, std::unexpected(sandbox.error()));
    channels_[sandbox->pid()] = names_[plan.sandbox] = request.channel;
    session_.send({.kind = Kind::started,
                   .channel = request.channel,
                   .payload = wire::encode(static_cast<uint32_t>(sandbox->pid()))});
    sandboxes_.emplace(request.channel, std::move(*sandbox));
  }

  Result<SandboxProcess*> find(const std::string& name) {
    const auto found = names_.find(name);
    if (found != names_.end()) return &sandboxes_.at(found->second);
    return fail(Code::provider_unavailable, "the sandbox has ended", "try again");
  }

  void answer(const wire::Frame& request, const LimitPlan& plan) {
    const auto sandbox = find(plan.sandbox);
    reply_empty(request.channel,
                sandbox ? (*sandbox)->limit(plan) : std::unexpected(sandbox.error()));
  }

  void answer(const wire::Frame& request, const MountPlan& plan) { start_mounter(request, plan); }
  void answer(const wire::Frame& request, const RefreshPlan& plan) { start_mounter(request, plan); }
  void answer(const wire::Frame& request, const ViewPlan& plan) { start_mounter(request, plan); }

  void start_mounter(const wire::Frame& request, const auto& plan) {
    const auto sandbox = find(plan.sandbox);
    Result<Fd> report =
        sandbox ? mounter_.start(plan, (*sandbox)->pid()) : std::unexpected(sandbox.error());
    if (!report) return reply(request.channel, std::unexpected(report.error()));
    mountings_.emplace(request.channel, std::move(*report));
  }

  void finish_mountings(std::span<const pollfd> reports) {
    auto mounting = mountings_.begin();
    for (const pollfd& report : reports) {
      if (report.revents != 0) reply(mounting->first, Mounter::outcome(mounting->second));
      mounting = report.revents != 0 ? mountings_.erase(mounting) : std::next(mounting);
    }
  }

  void answer(const wire::Frame& request, const wire::Prepare& prepare) {
    reply_empty(request.channel, perform_in_own_namespace(prepare.steps));
  }

  void answer(const wire::Frame& request, const wire::Probe& /*probe*/) {
    reply(request.channel, wire::encode(probe_features(filter_)));
  }

  void reply(uint32_t channel, const Result<std::string>& outcome) {
    session_.send({.kind = outcome ? Kind::result : Kind::failure,
                   .channel = channel,
                   .payload = outcome ? *outcome : wire::encode(outcome.error())});
  }

  void reply_empty(uint32_t channel, const Result<>& outcome) {
    reply(channel, outcome ? Result<std::string>() : std::unexpected(outcome.error()));
  }

  // When PID 1 of a namespace can be reaped, every other process in it is gone already.
  void reap(int options) {
    drain(children_.get());
    int status = 0;
    // A blocking reap stops once the sandboxes are gone. It must not wait for a Mounter's child,
    // which may hang on its mount source.
    for (pid_t pid = 0;
         (options != 0 || !channels_.empty()) && (pid = ::waitpid(-1, &status, options)) > 0;) {
      const auto channel = channels_.extract(pid);
      if (channel.empty()) continue;
      const auto sandbox = sandboxes_.extract(channel.mapped());
      names_.erase(sandbox.mapped().name());
      reply(channel.mapped(), sandbox.mapped().finish(status));
    }
  }

  void end_all() {
    for (auto& [channel, sandbox] : sandboxes_) sandbox.kill();
    reap(0);
  }

  Fd children_;
  Filter filter_;
  wire::Session session_{wire::Role::callee};
  std::map<uint32_t, SandboxProcess> sandboxes_;
  std::map<pid_t, uint32_t> channels_;
  std::map<std::string, uint32_t> names_;
  Mounter mounter_;
  std::map<uint32_t, Fd> mountings_;
};

}  // namespace

Result<> serve() {
  CARREL_TRY(Fd children, watch_children());
  CARREL_TRY(Filter filter, compile_filter());
  return Launcher(std::move(children), std::move(filter)).run();
}

}  // namespace carrel::launcher
