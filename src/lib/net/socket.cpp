#include "lib/net/socket.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>

#include <sys/epoll.h>
#include "lib/base/scope.h"
#include "lib/base/text.h"

namespace carrel::net {
namespace {

using namespace std::chrono_literals;

constexpr size_t kPiece = size_t{64} << 10U;
constexpr size_t kSplicedPiece = size_t{1} << 20U;
// Yield after this many reads or writes, so that a peer that is always ready cannot starve other
// tasks.
constexpr unsigned kMostCallsInARow = 16;

}  // namespace

Socket::Socket(Loop& loop, Fd fd)
    : loop_(loop), fd_(loop, std::move(fd)), tls_(nullptr, ::SSL_free) {
  set_nonblocking(fd_.get());
}

Socket::Attempt Socket::plain_attempt(ssize_t count, Next when_blocked) const {
  if (count > 0) return {static_cast<size_t>(count), Next::go_on};
  return {0, count < 0 && (errno == EAGAIN || errno == EINTR) ? when_blocked : Next::stop};
}

Socket::Attempt Socket::tls_attempt(int status, size_t count) const {
  if (status == 1) return {count, Next::go_on};
  const int error = ::SSL_get_error(tls_.get(), status);
  if (error == SSL_ERROR_WANT_READ) return {0, Next::wait_to_read};
  return {0, error == SSL_ERROR_WANT_WRITE ? Next::wait_to_write : Next::stop};
}

Socket::Attempt Socket::try_read() {
  if (closed_ || input_ended_) return {};
  std::array<char, kPiece> buffer;
  Attempt attempt;
  if (tls_) {
    // Each call gives one record, of at most 16 KiB.
    size_t total = 0;
    do {
      size_t count = 0;
      ::ERR_clear_error();
      const int status =
          ::SSL_read_ex(tls_.get(), buffer.data() + total, buffer.size() - total, &count);
      attempt = tls_attempt(status, count);
      total += attempt.count;
    } while (attempt.next == Next::go_on && total < buffer.size() &&
             ::SSL_has_pending(tls_.get()) == 1);
    if (attempt.next == Next::stop &&
        (::SSL_get_shutdown(tls_.get()) & SSL_RECEIVED_SHUTDOWN) == 0) {
      if (ERR_GET_REASON(::ERR_peek_error()) == SSL_R_UNEXPECTED_EOF_WHILE_READING)
        lacked_alert_ = true;
      if (!lacked_alert_) broken_ = true;
    }
    if (total > 0) attempt = {total, Next::go_on};
  } else {
    const ssize_t count = ::read(fd_.get(), buffer.data(), buffer.size());
    attempt = plain_attempt(count, Next::wait_to_read);
    if (count < 0 && attempt.next == Next::stop) broken_ = true;
  }
  input_.append(buffer.data(), attempt.count);
  bytes_received_ += attempt.count;
  return attempt;
}

Socket::Attempt Socket::try_write(std::string_view bytes) {
  if (closed_) return {};
  if (!tls_)
    return after_writing(plain_attempt(::send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL),
                                       Next::wait_to_write));
  size_t count = 0;
  ::ERR_clear_error();
  const int status = ::SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &count);
  return after_writing(tls_attempt(status, count));
}

Socket::Attempt Socket::after_writing(Attempt attempt) {
  if (attempt.next == Next::stop && errno != EPIPE) broken_ = true;
  bytes_sent_ += attempt.count;
  return attempt;
}

Task<bool> Socket::wait_for(Next next) {
  if (next == Next::stop || closed_) co_return false;
  if (next == Next::go_on && ++calls_since_wait_ < kMostCallsInARow) co_return true;
  calls_since_wait_ = 0;
  if (next == Next::wait_to_read) {
    waiting_since_ = Clock::now();
    co_await fd_.readable();
    waiting_since_.reset();
  } else if (next == Next::wait_to_write) {
    co_await fd_.writable();
  } else {
    co_await loop_.yield();
  }
  co_return true;
}

Task<Result<>> Socket::shake_hands() {
  while (!closed_) {
    ::ERR_clear_error();
    const Next next = tls_attempt(::SSL_do_handshake(tls_.get()), 0).next;
    if (next == Next::go_on) co_return Result<>();
    if (next == Next::stop) break;
    co_await wait_for(next);
  }
  const long verdict = ::SSL_get_verify_result(tls_.get());
  co_return fail(Code::io_error, verdict != X509_V_OK ? ::X509_verify_cert_error_string(verdict)
                                                      : take_tls_error());
}

Task<Result<>> Socket::accept_tls(const Tls* tls, std::string protocol) {
  tls_.reset(::SSL_new(tls->get()));
  if (!tls_ || ::SSL_set_fd(tls_.get(), fd_.get()) != 1)
    co_return fail(Code::io_error, take_tls_error());
  if (const std::string_view early = unread(); !early.empty()) {
    BIO* input = ::BIO_push(::BIO_new(::BIO_f_buffer()), ::BIO_new_socket(fd_.get(), BIO_NOCLOSE));
    ::SSL_set0_rbio(tls_.get(), input);
    if (BIO_set_buffer_read_data(input, input_.data() + taken_, std::ssize(early)) != 1)
      co_return fail(Code::io_error, take_tls_error());
    consume(early.size());
  }
  ::SSL_set_accept_state(tls_.get());
  // The context's callback reads it from there.
  SSL_set_app_data(tls_.get(), &protocol);
  const AtExit forget([this] { SSL_set_app_data(tls_.get(), nullptr); });
  co_return co_await shake_hands();
}

std::string Socket::protocol() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  if (tls_) ::SSL_get0_alpn_selected(tls_.get(), &name, &size);
  return {name, name + size};
}

Task<Result<>> Socket::connect_tls(const Tls* tls, std::string host,
                                   std::vector<std::string> protocols) {
  tls_.reset(::SSL_new(tls->get()));
  std::string list;
  for (const std::string& each : protocols) list += static_cast<char>(each.size()) + each;
  if (!tls_ || ::SSL_set_fd(tls_.get(), fd_.get()) != 1 ||
      ::SSL_set_alpn_protos(tls_.get(), reinterpret_cast<const unsigned char*>(list.data()),
                            static_cast<unsigned>(list.size())) != 0)
    co_return fail(Code::io_error, take_tls_error());
  ::SSL_set_connect_state(tls_.get());
  // Otherwise each record of a download takes two system calls.
  ::SSL_set_read_ahead(tls_.get(), 1);
  ::SSL_set_default_read_buffer_len(tls_.get(), 2 * kPiece);
  const bool is_address =
      ::X509_VERIFY_PARAM_set1_ip_asc(::SSL_get0_param(tls_.get()), host.c_str()) == 1;
  if (!is_address && (::SSL_set1_host(tls_.get(), host.c_str()) != 1 ||
                      SSL_set_tlsext_host_name(tls_.get(), host.data()) != 1)) {
    co_return fail(Code::io_error, take_tls_error());
  }
  co_return co_await shake_hands();
}

Task<bool> Socket::fill() {
  input_.erase(0, std::exchange(taken_, 0));
  for (;;) {
    const Attempt attempt = try_read();
    // Free the buffer, so that an idle connection does not hold on to its peak memory.
    if (input_.empty()) std::string().swap(input_);
    const bool open = co_await wait_for(attempt.next);
    if (!open || attempt.count > 0) co_return open;
  }
}

Task<bool> Socket::fill_to(size_t size) {
  bool open = true;
  while (open && unread().size() < size) open = co_await fill();
  co_return open;
}

Task<bool> Socket::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const Attempt attempt = try_write(bytes);
    bytes.remove_prefix(attempt.count);
    const bool open = co_await wait_for(attempt.next);
    if (!open) co_return false;
  }
  co_return true;
}

Task<uint64_t> Socket::pass_to(Socket* other, uint64_t most) {
  uint64_t left = most;
  co_await forward_to(other, &left);
  co_return most - left;
}

Task<bool> Socket::stream_to(Socket* other) {
  uint64_t left = UINT64_MAX;
  const bool is_written = co_await forward_to(other, &left);
  co_return is_written && !broken_ && !closed_;
}

Task<bool> Socket::forward_to(Socket* other, uint64_t* left) {
  const bool is_sized = *left != UINT64_MAX;
  while (*left > 0) {
    const bool open = co_await fill_to(1);
    if (!open) break;
    const std::string_view bytes = unread().substr(0, *left);
    bool is_written = co_await other->write(bytes);
    if (!is_written) co_return false;
    consume(bytes.size());
    *left -= bytes.size();
    // A pipe costs too much to hold for every idle connection, so only a large amount of known size
    // keeps one while it waits.
    const bool is_large = is_sized && *left > kSplicedPiece;
    if (!tls_ && !other->tls_ && *left > 0 && (is_large || bytes.size() >= kPiece))
      is_written = co_await splice_to(other, left, is_large);
    if (!is_written) co_return false;
  }
  co_return true;
}

Task<bool> Socket::splice_to(Socket* other, uint64_t* left, bool waits) {
  const Result<Pipe> pipe = make_pipe();
  if (!pipe) co_return true;
  ::fcntl(pipe->write.get(), F_SETPIPE_SZ, waits ? kSplicedPiece : kSplicedPiece / 4);
  // Give up after two empty attempts: TCP urgent data stops splice for good, although the socket is
  // readable.
  for (int fruitless = 0; *left > 0 && !input_ended_ && fruitless < 2;) {
    const ssize_t count = ::splice(get(), nullptr, pipe->write.get(), nullptr,
                                   std::min(*left, kSplicedPiece), SPLICE_F_NONBLOCK);
    const Attempt taken = plain_attempt(count, Next::wait_to_read);
    if (count < 0 && taken.next == Next::stop && !closed_) broken_ = true;
    bytes_received_ += taken.count;
    for (size_t in_pipe = taken.count; in_pipe > 0;) {
      const Attempt put = other->after_writing(plain_attempt(
          ::splice(pipe->read.get(), nullptr, other->get(), nullptr, in_pipe, SPLICE_F_NONBLOCK),
          Next::wait_to_write));
      in_pipe -= put.count;
      *left -= put.count;
      const bool open = co_await other->wait_for(put.next);
      if (!open) co_return false;
    }
    if (taken.count == 0 && !waits) break;
    fruitless = taken.count == 0 ? fruitless + 1 : 0;
    const bool open = co_await wait_for(taken.next);
    if (!open) break;
  }
  co_return true;
}

Task<int> Socket::connected() {
  pollfd state{.fd = get(), .events = POLLOUT, .revents = 0};
  while (!closed_ && ::poll(&state, 1, 0) == 0) co_await fd_.writable();
  int error = ECONNRESET;
  socklen_t size = sizeof error;
  ::getsockopt(get(), SOL_SOCKET, SO_ERROR, &error, &size);
  co_return error;
}

Task<bool> Socket::delivered() {
  for (auto pause = 1ms; pause < 4s && !closed_; pause *= 2) {
    // A peer that has already closed answers with a reset and acknowledges nothing, so check for an
    // error as well as for an empty send queue.
    int waiting = 0;
    if (::ioctl(fd_.get(), SIOCOUTQ, &waiting) != 0) break;
    pollfd state{.fd = fd_.get(), .events = 0, .revents = 0};
    const bool broken = ::poll(&state, 1, 0) > 0 && (state.revents & POLLERR) != 0;
    if (broken) break;
    if (waiting == 0) co_return true;
    co_await loop_.sleep(pause);
  }
  co_return false;
}

bool Socket::peer_has_closed() const {
  pollfd state{.fd = get(), .events = POLLRDHUP, .revents = 0};
  return closed_ || ::poll(&state, 1, 0) > 0;
}

bool Socket::is_dead() const {
  pollfd state{.fd = get(), .events = 0, .revents = 0};
  int waiting = 0;
  return ::poll(&state, 1, 0) > 0 && (state.revents & POLLERR) != 0 &&
         ::ioctl(get(), FIONREAD, &waiting) == 0 && waiting == 0;
}

void Socket::end_output_like(const Socket& source) {
  if (!source.lacked_alert_) return end_output();
  ::shutdown(get(), SHUT_WR);
}

void Socket::end_output() {
  if (closed_) return;
  if (tls_ && ::SSL_is_init_finished(tls_.get()) != 0) ::SSL_shutdown(tls_.get());
  ::shutdown(fd_.get(), SHUT_WR);
}

void Socket::end_input() {
  input_ended_ = true;
  ::shutdown(get(), SHUT_RD);
}

void Socket::close() {
  closed_ = true;
  fd_.close();
  if (when_closed_) std::exchange(when_closed_, nullptr)();
}

void Socket::abort() {
  const ::linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  close();
}

Task<> Socket::linger() {
  end_output();
  for (bool open = true; open; open = co_await fill()) consume(unread().size());
  close();
}

void Socket::limit_waits(std::optional<Clock::duration> idle, std::optional<Clock::time_point> by) {
  idle_limit_ = idle;
  limit_ = by;
}

void Socket::check_time(Clock::time_point now) {
  if ((limit_ && now >= *limit_) ||
      (idle_limit_ && waiting_since_ && now - *waiting_since_ >= *idle_limit_)) {
    timed_out_ = true;
    end_input();
  }
}

Task<Socket*> first_with_input(Loop* loop, Socket* first, Socket* second,
                               std::optional<Clock::time_point> deadline) {
  if (first->fill_now()) co_return first;
  Fd set(::epoll_create1(EPOLL_CLOEXEC));
  for (const Socket* each : {first, second}) {
    epoll_event wanted{.events = EPOLLIN};
    if (each != nullptr && ::epoll_ctl(set.get(), EPOLL_CTL_ADD, each->get(), &wanted) != 0)
      co_return first;
  }
  WatchedFd either(*loop, std::move(set));
  // epoll silently drops a socket that is closed, so closing it must end the wait explicitly.
  first->when_closed([&either] { either.close(); });
  const AtExit forget([first] { first->when_closed(nullptr); });
  std::optional<Timer> patience;
  if (deadline) patience.emplace(*loop, *deadline - Clock::now(), [&either] { either.close(); });
  for (;;) {
    if (first->fill_now()) co_return first;
    if (second != nullptr && second->fill_now()) co_return second;
    if (deadline && Clock::now() >= *deadline) co_return nullptr;
    co_await either.readable();
  }
}

}  // namespace carrel::net
