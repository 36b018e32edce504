#include "programs/guest/job.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <csignal>

#include "lib/base/files.h"
#include "programs/guest/network.h"
#include "programs/guest/shell_directory.h"
#include "protocol/codec.h"

namespace carrel::guest {
namespace {

using namespace std::chrono_literals;
using wire::Kind;
using wire::Stream;

// After this many bytes, handing the output pipe to the daemon is worth the extra system calls.
constexpr uint64_t kHandoffAfter = 256 << 10U;
// A terminal cannot report how much output it holds, but its buffers are well under this size.
constexpr size_t kMostInTerminal = 1 << 20U;

}  // namespace

Job::Job(wire::Session& session, uint32_t channel, Confinement& confinement, Child child)
    : session_(&session),
      confinement_(&confinement),
      channel_(channel),
      child_(std::move(child)),
      outputs_{{{.pipe = std::move(child_.out), .stream = Stream::out},
                {.pipe = std::move(child_.err), .stream = Stream::err}}} {}

Result<Job> Job::start(wire::Session& session, uint32_t channel, const wire::GuestCall& call,
                       Fd socket, Confinement& confinement, const BeWatched& be_watched) {
  CARREL_CHECK(confinement.take_new_groups());
  const auto* execute = std::get_if<wire::Execute>(&call);
  std::optional<uint64_t> refusals;
  if (execute != nullptr && execute->command.watch_denials) {
    CARREL_TRY(refusals, refused_connections());
  }
  // Processes are looked for before the OOM count is read, so that a process killed between the two
  // steps is not missed.
  const bool has_company = confinement.counts_oom_kills() && has_children();
  const uint64_t oom_kills = confinement.oom_kills();
  const auto started = Clock::now();
  CARREL_TRY(Child child, spawn(call, std::move(socket), confinement, be_watched));

  Job job(session, channel, confinement, std::move(child));
  job.started_ = started;
  job.is_freezer_ = std::holds_alternative<wire::Freeze>(call);
  job.oom_kills_before_ = oom_kills;
  job.overlapped_ = has_company;
  job.refusals_before_ = refusals;
  if (execute != nullptr) {
    job.is_command_ = true;
    job.is_service_ = execute->is_service;
    job.owes_start_ = execute->is_detached;
    job.awaits_output_ = execute->is_detached && !job.child_.has_terminal;
    job.leaves_nothing_ = execute->command.leaves_nothing;
    if (needs_mark(*execute)) job.mark_ = open_mark(job.child_.pid);
    job.allow_handoff_ = execute->allow_handoff && !job.child_.has_terminal;
    if (const uint64_t limit = execute->command.timeout_ms) {
      job.deadline_ = started + std::chrono::milliseconds(limit);
    }
  }
  return job;
}

size_t Job::readable(const Output& output) const {
  if (output.finished()) return 0;
  return std::min({session_->room(channel_, output.stream), wire::kLargestData,
                   output.remaining.value_or(SIZE_MAX)});
}

void Job::watch(Watches& watches) const {
  if (replied_) return;
  if (wants_to_write()) watches.add(child_.in.get(), POLLOUT);
  if (owes_start_) watches.add(child_.report.get(), POLLIN);
  for (const Output& output : outputs_) {
    if (readable(output) == 0) continue;
    watches.add(output.pipe.get(), POLLIN);
    if (output.remaining) watches.wake_by(Clock::now());
  }
  if (deadline_) watches.wake_by(*deadline_);
  if (!dying_.empty()) watches.wake_by(Clock::now() + 1ms);
}

void Job::advance(const Watches& watches) {
  if (replied_) return;
  if (owes_start_) tell_start();
  write_input();
  for (Output& output : outputs_) {
    if (ended_ || watches.ready(output.pipe.get())) relay(output);
  }
  if (deadline_ && Clock::now() >= *deadline_) {
    exit_.timed_out = true;
    kill_all();
  }
  std::erase_if(dying_, [this](pid_t pid) {
    return ::kill(pid, 0) != 0 || Clock::now() >= wait_for_dying_until_;
  });
  if (ended_ && dying_.empty() && !has_servers_ && std::ranges::all_of(outputs_, &Output::finished))
    reply();
}

void Job::kill_all() {
  dying_ = ended_ ? kill_descendants(child_.pid, mark_) : kill_command(child_.pid);
  deadline_.reset();
  awaits_output_ = false;
  if (ended_) {
    exit_.code = 0;
    exit_.signal = SIGKILL;
    cut_output();
  }
  wait_for_dying_until_ = Clock::now() + 5s;
}

Mark Job::take_service_mark() {
  if (!is_service_) return {};
  receive_mark(child_.new_mark, mark_);
  return std::exchange(mark_, {});
}

bool Job::signal(int number) {
  if (!is_command_ || replied_ || (ended_ && !awaits_output_)) return false;
  if (number == SIGKILL) kill_all();
  if (number != SIGKILL) ::kill(ended_ ? -child_.pid : child_.pid, number);
  return true;
}

// Tells the caller that the command has started. The report pipe closes on exec, and holds data
// only if the child failed before that.
void Job::tell_start() {
  pollfd report{.fd = child_.report.get(), .events = POLLIN, .revents = 0};
  if (::poll(&report, 1, 0) <= 0) return;
  owes_start_ = false;
  if ((report.revents & POLLIN) != 0) return;
  session_->send({.kind = Kind::started,
                  .channel = channel_,
                  .payload = wire::encode(static_cast<uint32_t>(child_.pid))});
}

void Job::relay(Output& output) {
  const size_t wanted = readable(output);
  if (wanted == 0) return;
  std::array<char, wire::kLargestData> buffer;
  const ssize_t count = ::read(output.pipe.get(), buffer.data(), wanted);
  if (count < 0 && errno == EAGAIN) {
    if (output.remaining) output.remaining = 0;
    return;
  }
  if (count <= 0) {
    output.pipe.reset();
    return;
  }
  session_->send_data(channel_, output.stream, {buffer.data(), static_cast<size_t>(count)});
  output.relayed += static_cast<size_t>(count);
  if (output.remaining) *output.remaining -= static_cast<size_t>(count);
  if (!allow_handoff_ || ended_ || output.relayed < kHandoffAfter) return;
  Fd copy(::fcntl(output.pipe.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) return;
  ::fcntl(copy.get(), F_SETPIPE_SZ, 1 << 20U);
  output.handed_off = true;
  session_->send({.kind = Kind::handoff,
                  .channel = channel_,
                  .stream = output.stream,
                  .descriptor = std::move(copy)});
}

void Job::receive(const wire::Frame& frame) {
  if (frame.kind == Kind::data && child_.in) {
    input_ += frame.payload;
  } else if (frame.kind == Kind::eof) {
    input_ended_ = true;
  } else if (frame.kind == Kind::resize && child_.has_terminal) {
    if (const auto size = wire::decode<TerminalSize>(frame.payload)) {
      resize_terminal(outputs_[0].pipe.get(), *size);
    }
  }
}

void Job::write_input() {
  if (!wants_to_write()) return;
  if (!input_.empty()) {
    const ssize_t count = child_.has_terminal
                              ? pty_writer_.type(child_.in.get(), input_)
                              : ::write(child_.in.get(), input_.data(), input_.size());
    if (count >= 0) {
      input_.erase(0, static_cast<size_t>(count));
      session_->consumed(channel_, Stream::in, static_cast<size_t>(count));
    } else if (errno != EAGAIN) {
      // The child no longer reads its input. No more credit is granted, so the caller stops reading
      // its own input too.
      input_.clear();
      child_.in.reset();
    }
  }
  if (input_ended_ && input_.empty() &&
      (!child_.has_terminal || pty_writer_.finish(child_.in.get()))) {
    child_.in.reset();
  }
}

void Job::notice_exit(pid_t pid, int status) {
  // The last process of a service is an orphan, and so the guest's own child.
  if (has_servers_) has_servers_ = !processes_with(mark_).empty();
  if (ended_ || pid != child_.pid) return;
  ended_ = true;
  if (!awaits_output_) deadline_.reset();
  receive_mark(child_.new_mark, mark_);
  if (leaves_nothing_) kill_descendants(pid, mark_);
  has_servers_ = is_service_ && status == 0 && !processes_with(mark_).empty();
  exit_.code = static_cast<uint8_t>(WIFEXITED(status) ? WEXITSTATUS(status) : 0);
  exit_.signal = static_cast<uint8_t>(WIFSIGNALED(status) ? WTERMSIG(status) : 0);
  exit_.duration_ms = static_cast<uint64_t>((Clock::now() - started_) / 1ms);
  attribute_oom_kills();
  exit_.network_denied = refusals_before_ && refused_connections() != *refusals_before_;
  if (!child_.directory_file.empty()) exit_.directory = take_directory(child_.directory_file);
  input_.clear();
  child_.in.reset();
  child_.terminal.reset();
  if (!awaits_output_) cut_output();
}

// Limits the remaining output to what is in the pipes now, because a background child may keep them
// open for ever.
void Job::cut_output() {
  for (Output& output : outputs_) {
    int waiting = 0;
    if (output.pipe) ::ioctl(output.pipe.get(), FIONREAD, &waiting);
    output.remaining = child_.has_terminal ? kMostInTerminal : static_cast<size_t>(waiting);
  }
}

// Resumes a stopped file call. A workload can stop one, as with `kill -STOP -1`, and no timeout
// would end it.
void Job::notice_stop(pid_t pid) const {
  if (!is_command_ && !ended_ && pid == child_.pid) ::kill(pid, SIGCONT);
}

void Job::notice_overlap(Job& other) {
  if (!ended_) overlapped_ = other.overlapped_ = true;
}

// The kernel counts OOM kills for the whole sandbox. If other processes ran at the same time, a
// kill is attributed to this call only if it died of SIGKILL, or exited with the status that a
// shell gives for that.
void Job::attribute_oom_kills() {
  if (confinement_->oom_kills() <= oom_kills_before_) return;
  exit_.oom_killed = !overlapped_ || (!exit_.timed_out && exit_code(exit_) == 128 + SIGKILL);
  exit_.oom_kill_nearby = !exit_.oom_killed;
}

void Job::reply() {
  replied_ = true;
  std::optional<Error> problem = read_report(child_);
  const bool about_program = exit_.code == kStatusNotFound || exit_.code == kStatusNotExecutable;
  if (problem && !about_program) {
    session_->send({.kind = Kind::failure, .channel = channel_, .payload = wire::encode(*problem)});
    return;
  }
  exit_.not_executed = std::move(problem);
  session_->send({.kind = Kind::result, .channel = channel_, .payload = wire::encode(exit_)});
}

std::vector<Fd> Job::abandon() {
  std::vector<Fd> pipes;
  // Releases the freezer with a byte. Closing its input is not enough, because a frozen child may
  // hold a copy of the guest's end of the pipe.
  if (is_freezer_) write_fully(child_.in.get(), "r");
  // A file call is not killed: it sees its pipes close, and removes what it had half written.
  if (!is_command_) return pipes;
  if (!ended_) {
    kill_command(child_.pid);
    if (!child_.directory_file.empty()) take_directory(child_.directory_file);
  }
  for (Output& output : outputs_) {
    if (output.pipe) pipes.push_back(std::move(output.pipe));
  }
  return pipes;
}

}  // namespace carrel::guest
