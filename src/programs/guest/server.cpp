#include "programs/guest/server.h"

#include <sys/wait.h>

#include <list>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "programs/guest/bare.h"
#include "programs/guest/job.h"
#include "programs/guest/listening_ports.h"
#include "programs/guest/orphan_output.h"
#include "programs/guest/own_user.h"
#include "programs/guest/service_stopper.h"
#include "programs/guest/spare_name.h"
#include "programs/guest/sudo_server.h"
#include "programs/guest/syscall_monitor.h"
#include "programs/guest/tool_socket.h"
#include "protocol/codec.h"
#include "protocol/launcher_calls.h"
#include "protocol/transport.h"

namespace carrel::guest {
namespace {

using wire::Kind;

// The first lookup of a path in an overlay searches every layer. Nearly any command needs these.
void warm_path_cache() {
  for (const char* path :
       {"/bin/bash", "/bin/sh", "/etc/ld.so.cache", "/etc/ld.so.preload", "/etc/passwd",
        "/lib64/ld-linux-x86-64.so.2", "/lib/x86_64-linux-gnu/libc.so.6",
        "/lib/ld-linux-aarch64.so.1", "/lib/aarch64-linux-gnu/libc.so.6", "/usr/local/bin",
        "/usr/local/sbin", "/usr/sbin", "/home/user/.local/bin", "/home/user/.cargo/bin",
        "/home/user/go/bin", "/workspace"})
    std::ignore = ::access(path, F_OK);
}

// The guest's event loop. It starts a Job for each of the daemon's calls that needs a process, and
// drives the other components.
class Server {
 public:
  Server(Fd children, Confinement confinement, SyscallMonitor::Sockets sockets,
         ToolSocket::Sockets tool_socket)
      : children_(std::move(children)),
        confinement_(std::move(confinement)),
        syscall_monitor_(session_, relayed_, confinement_, std::move(sockets)),
        tool_socket_(session_, std::move(tool_socket)) {}

  Result<> run() {
    for (;;) {
      CARREL_CHECK(wire::flush(wire::kGuestStream, session_));
      watches_.clear();
      watches_.add(wire::kGuestStream, session_.backlog() > 0 ? POLLIN | POLLOUT : POLLIN);
      watches_.add(children_.get(), POLLIN);
      for (const Job& job : jobs_) job.watch(watches_);
      orphan_output_.watch(watches_);
      syscall_monitor_.watch(watches_);
      tool_socket_.watch(watches_);
      sudo_server_.watch(watches_);
      relayed_.watch(watches_);
      service_stopper_.watch(watches_);
      if (warm_at_) watches_.wake_by(*warm_at_);
      const auto waiting_since = Clock::now();
      CARREL_CHECK(watches_.wait());
      // Time spent frozen does not count towards a command's timeout.
      if (std::ranges::any_of(jobs_, &Job::freezes)) {
        for (Job& job : jobs_) job.postpone_deadline(Clock::now() - waiting_since);
      }

      // The monitor runs first, so that a denial is reported before its command's exit.
      syscall_monitor_.advance(watches_);
      for (const uint32_t call : syscall_monitor_.take_refused_namespaces()) {
        if (const auto job = std::ranges::find(jobs_, call, &Job::channel); job != jobs_.end())
          job->notice_refused_namespace();
      }
      if (watches_.ready(children_.get())) reap();
      orphan_output_.discard(watches_);
      if (watches_.ready(wire::kGuestStream)) {
        CARREL_TRY(const bool open, wire::receive(wire::kGuestStream, session_));
        if (!open) return {};
        CARREL_CHECK(take_frames());
      }
      for (Job& job : jobs_) job.advance(watches_);
      tool_socket_.advance(watches_);
      sudo_server_.advance(watches_);
      relayed_.advance(watches_);
      service_stopper_.advance();
      if (warm_at_ && Clock::now() >= *warm_at_) {
        warm_at_.reset();
        warm_path_cache();
        may_have_moves_ = has_interrupted_moves();
        sudo_server_.open();
      }
    }
  }

 private:
  // Orphans are reparented to the guest, so this also keeps zombies from piling up.
  void reap() {
    drain(children_.get());
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
      if (WIFSTOPPED(status)) {
        release_tracee(pid, WSTOPSIG(status));
        for (const Job& job : jobs_) job.notice_stop(pid);
        continue;
      }
      for (Job& job : jobs_) job.notice_exit(pid, status);
      sudo_server_.notice_exit(pid);
    }
  }

  Result<> take_frames() {
    for (;;) {
      CARREL_TRY(std::optional<wire::Frame> frame, session_.next());
      if (!frame) return {};
      if (frame->kind == Kind::note) {
        CARREL_CHECK(syscall_monitor_.take_note(frame->payload));
        if (syscall_monitor_.lends_ssh_agent()) tool_socket_.open_ssh_agent_socket();
        continue;
      }
      if (frame->kind == Kind::open) {
        CARREL_TRY(const auto call, wire::decode<wire::GuestCall>(frame->payload));
        start(frame->channel, call, std::move(frame->descriptor));
        continue;
      }
      if (tool_socket_.receive(*frame) || relayed_.receive(*frame)) continue;
      const auto job = std::ranges::find(jobs_, frame->channel, &Job::channel);
      if (job == jobs_.end()) continue;
      if (frame->kind != Kind::close) {
        job->receive(*frame);
        continue;
      }
      for (Fd& pipe : job->abandon()) orphan_output_.adopt(std::move(pipe));
      service_stopper_.add(job->channel(), job->take_service_mark());
      jobs_.erase(job);
    }
  }

  void send_failure(uint32_t channel, const Error& error) {
    session_.send({.kind = Kind::failure, .channel = channel, .payload = wire::encode(error)});
  }

  void send_signal(uint32_t channel, const wire::SignalCommand& call) {
    const auto job = std::ranges::find(jobs_, call.call, &Job::channel);
    if (job != jobs_.end() && job->signal(call.signal))
      return session_.send(
          {.kind = Kind::result, .channel = channel, .payload = wire::encode(Exit())});
    send_failure(channel, {Code::not_found, "the command has ended", ""});
  }

  void start(uint32_t channel, const wire::GuestCall& call, Fd socket) {
    if (const auto* shim = std::get_if<wire::AcceptShim>(&call))
      return tool_socket_.accept(channel, *shim);
    if (const auto* carry = std::get_if<wire::CarryConnection>(&call))
      return relayed_.accept(channel, *carry);
    if (const auto* signal = std::get_if<wire::SignalCommand>(&call))
      return send_signal(channel, *signal);
    if (syscall_monitor_.lease_watchdog().has_lapsed()) {
      return send_failure(channel, {Code::node_unavailable, "the node's lease has run out",
                                    "nothing was run; try again"});
    }
    if (std::holds_alternative<wire::StopServices>(call)) {
      for (Job& job : jobs_) service_stopper_.add(job.channel(), job.take_service_mark());
      return service_stopper_.begin(channel);
    }
    if (std::holds_alternative<wire::ListPorts>(call))
      return session_.send(
          {.kind = Kind::result, .channel = channel, .payload = wire::encode(listening_ports())});
    if (std::holds_alternative<wire::OpenModelPort>(call)) {
      const Result<uint16_t> port = tool_socket_.open_model_port();
      return session_.send({.kind = port ? Kind::result : Kind::failure,
                            .channel = channel,
                            .payload = port ? wire::encode(*port) : wire::encode(port.error())});
    }
    warm_at_.reset();
    // The mounts are attached by the time of the first job.
    if (!std::exchange(has_had_job_, true) && !is_bare()) {
      if (may_have_moves_) restore_interrupted_moves();
      settle_user(confinement_.setup());
    }
    const auto* execution = std::get_if<wire::Execute>(&call);
    if (execution != nullptr && execution->command.may_sudo) sudo_server_.open();
    if (execution != nullptr && execution->lowest_pid != 0 && !is_bare() &&
        !std::exchange(pids_moved_, true))
      std::ignore = write_setting("/proc/sys/kernel/ns_last_pid", concat(execution->lowest_pid));
    tool_socket_.read_origins();
    const auto be_watched = [&] {
      if (execution != nullptr) tool_socket_.register_origin(channel, *execution);
      return syscall_monitor_.watch_child(channel, execution != nullptr,
                                          confinement_.is_root(actor_of(call)));
    };
    auto job = Job::start(session_, channel, call, std::move(socket), confinement_, be_watched);
    if (!job) return send_failure(channel, job.error());
    for (Job& other : jobs_) other.notice_overlap(*job);
    jobs_.push_back(std::move(*job));
  }

  Fd children_;
  Confinement confinement_;
  wire::Session session_{wire::Role::callee};
  RelayedConnections relayed_{session_};
  SyscallMonitor syscall_monitor_;
  ToolSocket tool_socket_;
  SudoServer sudo_server_{confinement_, syscall_monitor_, tool_socket_};
  ServiceStopper service_stopper_{session_};
  // A sandbox that has had no job by then is waiting in a pool, and has time to spare.
  std::optional<Clock::time_point> warm_at_ = Clock::now() + std::chrono::milliseconds(3);
  std::list<Job> jobs_;
  OrphanOutput orphan_output_;
  Watches watches_;
  bool pids_moved_ = false;
  bool has_had_job_ = false;
  bool may_have_moves_ = true;
};

}  // namespace

Result<> serve() {
  CARREL_TRY(Confinement confinement, Confinement::adopt());
  CARREL_TRY(Fd children, watch_children());
  CARREL_TRY(SyscallMonitor::Sockets sockets, SyscallMonitor::open_sockets());
  CARREL_TRY(ToolSocket::Sockets tool_socket, ToolSocket::open_sockets());
  return Server(std::move(children), std::move(confinement), std::move(sockets),
                std::move(tool_socket))
      .run();
}

}  // namespace carrel::guest
