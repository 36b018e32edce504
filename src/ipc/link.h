#pragma once

#include <deque>
#include <map>

#include "lib/async/cancellation.h"
#include "lib/async/loop.h"
#include "protocol/codec.h"
#include "protocol/session.h"

namespace carrel {

class Link;

// One call on a Link. On the caller's side, destroying the channel cancels the call.
class Channel {
 public:
  Channel(std::shared_ptr<Link> link, uint32_t id);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // Returns the peer's next frame. A `failure` frame, a `close` frame and the end of the link are
  // returned as errors. Each call gives flow-control credit for the previous frame, so a reader
  // that stops reading holds up the writer.
  Task<Result<wire::Frame>> next();

  // Skips to the reply and returns its payload.
  Task<Result<std::string>> reply();

  // Sends `bytes`, waiting for room in the window. Returns false if the call ended first. `bytes`
  // must outlive the wait.
  Task<bool> write(wire::Stream stream, std::string_view bytes);
  // Sends all that is read from the non-blocking `source`, until `source` or the call ends.
  Task<> write_from(wire::Stream stream, WatchedFd* source);

  void send(wire::Kind kind, wire::Stream stream, std::string payload = {}, Fd descriptor = {});

  // For a callee: sends lines for the caller's standard error. Returns whether the caller wrote
  // those lines and all earlier output.
  Task<bool> tell(std::string lines);

  template <class Reply>
  void answer(const Result<Reply>& outcome) {
    send(outcome ? wire::Kind::result : wire::Kind::failure, wire::Stream::in,
         outcome ? wire::encode(*outcome) : wire::encode(outcome.error()));
  }

  void close();
  uint32_t id() const { return id_; }
  bool over() const { return over_.has_value(); }
  // Runs `action` when either side closes the channel or the link ends. Runs it at once if that has
  // already happened.
  void when_over(Action action);
  // For a caller: the observer is called once, either with the reply as it arrives, which it may
  // change, or with the error that explains why no reply will come.
  using Observer = std::function<void(Result<std::string>&)>;
  void observe(Observer observer) { observer_ = std::move(observer); }

 private:
  friend class Link;
  void deliver(wire::Frame frame);
  void show_to_observer(wire::Frame& reply);
  void end(Error reason);

  std::shared_ptr<Link> link_;
  uint32_t id_;
  std::deque<wire::Frame> inbox_;
  Event changed_;
  bool answered_ = false;
  Mutex telling_;
  std::optional<bool> told_;
  std::optional<Error> over_;
  Action when_over_;
  Observer observer_;
  wire::Stream last_stream_ = wire::Stream::in;
  size_t last_size_ = 0;
  // For a callee, the size of the call's request.
  size_t request_size_ = 0;
};

// One connection of the wire protocol: drives a wire::Session over a socket on the event loop.
class Link : public std::enable_shared_from_this<Link> {
 public:
  struct Options {
    wire::Role role = wire::Role::caller;
    // For a callee: lifts the limits on the caller's open calls and on our unsent output.
    bool trusts_caller = false;
    // What open calls fail with when the link ends. The cause is added to the message.
    Error when_lost;
    // Gives a better cause than the link can see, or an empty one.
    std::function<std::string()> known_cause;
    // For a callee: called with the channel and the request of each new call.
    std::function<void(std::shared_ptr<Channel>, wire::Frame)> on_call;
    std::function<void(const Error& cause)> on_end;
    // For a callee whose caller has a budget: is told after each read how much of the caller's
    // input is held. Nothing more is read until it returns, and an error ends a link that has no
    // call.
    std::function<Task<Result<>>(size_t held)> make_room;
  };

  // The link keeps itself alive until it ends.
  static std::shared_ptr<Link> start(Loop& loop, Fd socket, Options options);
  Link(Loop& loop, Fd socket, Options options);

  // Waits for the peer's hello. If the link ends or `patience` runs out first, the error is the
  // cause of the end itself, not `when_lost`.
  Task<Result<>> greeting(Clock::duration patience);

  std::shared_ptr<Channel> open(std::string_view request, Fd descriptor = {});

  void note(std::string_view payload);
  // Sets the handler for notes; until then, notes are dropped. `after_last` runs when the link
  // ends, or at once if it has already ended.
  void on_note(std::function<void(wire::Frame)> handler, Action after_last);
  // Call this at a steady interval. While calls are open it pings the peer, and ends the link after
  // four pings go unanswered.
  void check_heartbeat();

  void end(const std::string& cause) { end_with({Code::io_error, cause, ""}); }
  // For a callee: answers every open call with `error`, and ends the link.
  void refuse_all(const Error& error);
  bool ended() const { return cause_.has_value(); }
  // When the socket was last read. Updated only if `trusts_caller` is set.
  Clock::time_point last_heard() const { return last_heard_; }

 private:
  friend class Channel;
  static Task<> read_frames(std::shared_ptr<Link> self);
  static Task<> write_backlog(std::shared_ptr<Link> self);
  Result<> read_once();
  size_t held_input() const;
  // Writers wait while this much output is unsent.
  size_t largest_backlog() const;
  void dispatch(wire::Frame frame);
  void schedule_flush();
  void flush();
  void end_with(Error cause);
  Error lost() const;

  Loop& loop_;
  WatchedFd socket_;
  Options options_;
  std::function<void(wire::Frame)> on_note_;
  Action after_last_note_;
  wire::Session session_;
  std::map<uint32_t, Channel*> channels_;
  Event changed_;
  bool flushing_ = false;
  int unanswered_pings_ = 0;
  Clock::time_point last_heard_ = Clock::now();
  std::optional<Error> cause_;
};

}  // namespace carrel
