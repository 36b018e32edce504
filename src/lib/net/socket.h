#pragma once

#include <memory>
#include <optional>
#include <string>

#include <vector>
#include "lib/async/loop.h"
#include "lib/net/tls.h"

struct ssl_st;

namespace carrel::net {

// A connected stream socket on the loop, with or without TLS. One task may read while another
// writes.
class Socket {
 public:
  Socket(Loop& loop, Fd fd);

  // Waits for a non-blocking connect to finish. Returns an errno value, or zero on success.
  Task<int> connected();
  // The handshake starts with the bytes in unread(). It agrees to `protocol`, if the client offers
  // it.
  Task<Result<>> accept_tls(const Tls* tls, std::string protocol = {});
  // Verifies that the certificate is for `host`.
  Task<Result<>> connect_tls(const Tls* tls, std::string host,
                             std::vector<std::string> protocols = {});
  // The application protocol that the handshake agreed on, such as "h2", or empty.
  std::string protocol() const;
  bool has_tls() const { return tls_ != nullptr; }

  // Reads more bytes into unread(). Returns false at the end of the stream or on an error.
  Task<bool> fill();
  // Reads what has arrived, without waiting. Returns false if nothing has, not even the stream's
  // end.
  bool fill_now() { return try_read().next != Next::wait_to_read; }
  // Reads until unread() holds `size` bytes. Returns false if the stream ends first.
  Task<bool> fill_to(size_t size);
  // The bytes read and not yet consumed. The view is valid until the next fill.
  std::string_view unread() const { return std::string_view(input_).substr(taken_); }
  void consume(size_t count) { taken_ += count; }

  // False if the peer has gone. `bytes` must outlive the wait.
  Task<bool> write(std::string_view bytes);
  // Forwards up to `most` bytes to `other`. Returns the count, which is less only if either side
  // ended.
  Task<uint64_t> pass_to(Socket* other, uint64_t most);
  // Forwards all remaining input to `other`. Returns true only if the input ended cleanly and all
  // of it was written.
  Task<bool> stream_to(Socket* other);
  // These leave out what TLS adds, if this socket speaks it.
  uint64_t bytes_received() const { return bytes_received_; }
  uint64_t bytes_sent() const { return bytes_sent_; }
  // Whether the input ended with an error, such as a reset.
  bool broken() const { return broken_; }
  // Whether the connection has failed, as after a reset, and has no bytes left in the kernel to
  // read.
  bool is_dead() const;
  // Ends our output the way that the input of `source` ended. If `source` was cut off without TLS's
  // close_notify alert, no alert is sent here either.
  void end_output_like(const Socket& source);
  void when_closed(Action action) { when_closed_ = std::move(action); }
  // Waits until the peer's machine has acknowledged every byte written. Returns false if the
  // connection fails first, or after about four seconds.
  Task<bool> delivered();

  bool peer_has_closed() const;
  void end_output();
  // Makes a waiting read, and every later read, report the end of the stream.
  void end_input();
  void close();
  // Closes with a TCP reset, for a stream that has no other way to show that it is incomplete.
  void abort();
  // Ends the output, and discards input until the peer closes too. Closing with bytes unread would
  // reset the connection, and the peer could lose the last bytes that we sent. The caller must
  // first set a limit with limit_waits().
  Task<> linger();

  // Limits waiting for input: `idle` bounds each wait, and `by` is an overall deadline. The limits
  // are enforced only when check_time() is called.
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
  // Records a failed write in `broken_`. The kernel reports a socket error only once, so a later
  // read would see a clean end.
  Attempt after_writing(Attempt attempt);
  Attempt try_read();
  Attempt try_write(std::string_view bytes);
  // Waits as `next` asks. Returns false for `stop`, or if the socket is closed.
  Task<bool> wait_for(Next next);
  Task<Result<>> shake_hands();
  // These two count `left` down as they pass bytes on, and return false if a write failed.
  Task<bool> forward_to(Socket* other, uint64_t* left);
  // May stop early at any point.
  Task<bool> splice_to(Socket* other, uint64_t* left, bool waits);

  Loop& loop_;
  WatchedFd fd_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
  std::string input_;
  size_t taken_ = 0;
  uint64_t bytes_received_ = 0;
  uint64_t bytes_sent_ = 0;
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

// Waits until one of the sockets has read more or has ended, and returns that one. `second` may be
// null. Returns null at the deadline.
Task<Socket*> first_with_input(Loop* loop, Socket* first, Socket* second,
                               std::optional<Clock::time_point> deadline);

}  // namespace carrel::net
