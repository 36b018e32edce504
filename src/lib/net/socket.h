#pragma once

#include <memory>
#include <optional>
#include <string>

#include "lib/async/loop.h"
#include "lib/net/tls.h"

struct ssl_st;

namespace carrel::net {

// A connected stream socket on the loop, with or without TLS. One task may read while another
// writes.
class Socket {
 public:
  Socket(Loop& loop, Fd fd);

  // For one that is still connecting. Returns an errno value, or zero.
  Task<int> connected();
  Task<Result<>> accept_tls(const Tls* tls);
  // Verifies that the certificate is for `host`.
  Task<Result<>> connect_tls(const Tls* tls, std::string host);

  // Adds to unread(). False at the end of the stream, or if it failed.
  Task<bool> fill();
  // False if the stream ends before unread() holds this much.
  Task<bool> fill_to(size_t size);
  // Valid until the next fill.
  std::string_view unread() const { return std::string_view(input_).substr(taken_); }
  void consume(size_t count) { taken_ += count; }

  // False if the peer has gone. `bytes` must outlive the wait.
  Task<bool> write(std::string_view bytes);
  // Returns how many bytes went, which is less than `most` if either side ended.
  Task<uint64_t> pass_to(Socket* other, uint64_t most);
  // Passes on all the rest. False unless the stream ended cleanly, and all of it went.
  Task<bool> stream_to(Socket* other);
  // The first bytes that have arrived, which are left to be read.
  std::string peek(size_t most) const;
  // Whether the input ended with an error, such as a reset.
  bool broken() const { return broken_; }
  // Whether the peer's socket is known to be gone, with nothing of its left to read.
  bool is_dead() const;
  // Ends the output as the input of `source` ended: with TLS's closing alert only if that had one.
  void end_output_like(const Socket& source);
  void when_closed(Action action) { when_closed_ = std::move(action); }
  // Waits until the peer's machine has acknowledged all that was written. False if it never does.
  Task<bool> delivered();

  bool peer_has_closed() const;
  void end_output();
  // Makes a read that waits, and every later one, find the end.
  void end_input();
  void close();
  // With a reset, for a stream that has no other way to show that it is not whole.
  void abort();
  // Ends the output, and discards input until the peer closes too: to close with bytes unread
  // would reset the connection, and could cost the peer our last words. The caller must set a
  // limit.
  Task<> linger();

  // Limits on waiting for input: at a stretch, and in all. They act through check_time().
  void limit_waits(std::optional<Clock::duration> idle, std::optional<Clock::time_point> by);
  void check_time(Clock::time_point now);
  bool timed_out() const { return timed_out_; }

  int get() const { return closed_ ? -1 : fd_.get(); }

 private:
  enum class Next : uint8_t { go_on, wait_to_read, wait_to_write, stop };
  struct Attempt {
    size_t count = 0;
    Next next = Next::stop;
  };

  Attempt plain_attempt(ssize_t count, Next when_blocked) const;
  Attempt tls_attempt(int status, size_t count) const;
  // The kernel reports a failure only once, and a read would then find a clean end.
  Attempt after_writing(Attempt attempt);
  Attempt try_read();
  Attempt try_write(std::string_view bytes);
  // False for `stop`.
  Task<bool> wait_for(Next next);
  Task<Result<>> shake_hands();
  Task<uint64_t> splice_to(Socket* other, uint64_t most);
  // Stops when nothing more has arrived. False if bytes were lost.
  Task<bool> splice_arrived_to(Socket* other);

  Loop& loop_;
  WatchedFd fd_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
  std::string input_;
  size_t taken_ = 0;
  bool closed_ = false;
  bool input_ended_ = false;
  bool broken_ = false;
  bool lacked_alert_ = false;
  Action when_closed_;
  unsigned calls_since_wait_ = 0;
  std::optional<Clock::duration> idle_limit_;
  std::optional<Clock::time_point> limit_;
  std::optional<Clock::time_point> waiting_since_;
  bool timed_out_ = false;
};

}  // namespace carrel::net
