#pragma once

#include <array>
#include <optional>
#include <vector>

#include "programs/guest/confinement.h"
#include "programs/guest/processes.h"
#include "programs/guest/pty_writer.h"
#include "programs/guest/spawn.h"
#include "programs/guest/watches.h"
#include "protocol/guest_calls.h"
#include "protocol/session.h"

namespace carrel::guest {

// One call from the daemon: its child process, the relay of that child's streams, and the reply.
class Job {
 public:
  static Result<Job> start(wire::Session& session, uint32_t channel, const wire::GuestCall& call,
                           Fd socket, Confinement& confinement, const BeWatched& be_watched);

  uint32_t channel() const { return channel_; }

  void watch(Watches& watches) const;
  void advance(const Watches& watches);
  void receive(const wire::Frame& frame);
  // Returns false if this job is not a running command.
  bool signal(int number);
  void notice_exit(pid_t pid, int status);
  void notice_stop(pid_t pid) const;
  void notice_overlap(Job& other);
  void notice_refused_namespace() { exit_.namespace_refused = true; }
  bool freezes() const { return is_freezer_ && !ended_; }
  void postpone_deadline(Clock::duration frozen) {
    if (deadline_) *deadline_ += frozen;
  }

  // Returns an empty mark unless this job is a service.
  Mark take_service_mark();

  // Call this when the caller has gone. Kills a command that is still running, and returns its
  // output pipes, which background processes may still hold.
  std::vector<Fd> abandon();

 private:
  struct Output {
    Fd pipe;
    wire::Stream stream = wire::Stream::out;
    uint64_t relayed = 0;
    bool handed_off = false;
    // Set once the child has ended: how many bytes of its output are still to be sent.
    std::optional<size_t> remaining;
    bool finished() const { return !pipe || handed_off || remaining == size_t{0}; }
  };

  Job(wire::Session& session, uint32_t channel, Confinement& confinement, Child child);

  size_t readable(const Output& output) const;
  void relay(Output& output);
  bool wants_to_write() const { return child_.in && (!input_.empty() || input_ended_); }
  void write_input();
  void kill_all();
  void tell_start();
  void cut_output();
  void reply();
  void attribute_oom_kills();

  wire::Session* session_;
  Confinement* confinement_;
  uint32_t channel_;
  Child child_;
  std::array<Output, 2> outputs_;
  std::string input_;
  bool input_ended_ = false;
  PtyWriter pty_writer_;
  bool is_command_ = false;
  // Set only for a command whose descendants may have to be found after it exits.
  Mark mark_;
  bool is_service_ = false;
  // A service's command has ended well, and the reply waits for the processes that it left.
  bool has_servers_ = false;
  bool leaves_nothing_ = false;
  bool is_freezer_ = false;
  bool allow_handoff_ = false;
  bool owes_start_ = false;
  // If true, the job continues after the command exits, for as long as a descendant holds its
  // output open.
  bool awaits_output_ = false;
  // True if another call, or a process left by an earlier call, ran at the same time as this one.
  bool overlapped_ = false;
  bool ended_ = false;
  bool replied_ = false;
  Clock::time_point started_;
  std::optional<Clock::time_point> deadline_;
  // Processes killed at the deadline or on request. The reply waits for them to disappear, so that
  // the next command cannot see them.
  std::vector<pid_t> dying_;
  Clock::time_point wait_for_dying_until_;
  uint64_t oom_kills_before_ = 0;
  std::optional<uint64_t> refusals_before_;
  Exit exit_;
};

}  // namespace carrel::guest
