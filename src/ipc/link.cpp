#include "ipc/link.h"

#include "lib/async/pipes.h"
#include "lib/base/text.h"
#include "protocol/transport.h"

namespace carrel {
namespace {

using wire::Frame;
using wire::Kind;

// Flow-control windows alone do not bound our unsent output: a peer could give credit without
// reading.
constexpr size_t kLargestBacklog = 2 * wire::kWindow;

// The limit on an untrusted caller's open calls. The CLI makes only one.
constexpr size_t kMostCallsOfOneCaller = 16;

}  // namespace

Channel::Channel(std::shared_ptr<Link> link, uint32_t id)
    : link_(std::move(link)), id_(id), changed_(link_->loop_), telling_(link_->loop_) {
  link_->channels_[id_] = this;
  if (link_->ended()) over_ = link_->lost();
}

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
Channel::~Channel() {
  when_over_ = nullptr;
  close();
  link_->channels_.erase(id_);
}

Task<Result<Frame>> Channel::next() {
  if (last_size_ > 0) {
    link_->session_.consumed(id_, last_stream_, std::exchange(last_size_, 0));
    link_->schedule_flush();
  }
  while (inbox_.empty()) {
    if (over_) co_return std::unexpected(*over_);
    co_await changed_.wait();
  }
  Frame frame = std::move(inbox_.front());
  inbox_.pop_front();
  if (frame.kind == Kind::failure) {
    CARREL_CO_TRY(Error error, wire::decode<Error>(frame.payload));
    co_return std::unexpected(std::move(error));
  }
  if (frame.kind == Kind::data) {
    last_stream_ = frame.stream;
    last_size_ = frame.payload.size();
  }
  co_return frame;
}

Task<Result<std::string>> Channel::reply() {
  for (;;) {
    CARREL_CO_TRY(Frame frame, co_await next());
    if (frame.kind == Kind::result) co_return std::move(frame.payload);
  }
}

Task<bool> Channel::write(wire::Stream stream, std::string_view bytes) {
  wire::Session& session = link_->session_;
  while (!bytes.empty()) {
    if (over_ || answered_) co_return false;
    const size_t room =
        std::min(session.room(id_, stream),
                 link_->largest_backlog() - std::min(link_->largest_backlog(), session.backlog()));
    if (room == 0) {
      co_await changed_.wait();
      continue;
    }
    session.send_data(id_, stream, bytes.substr(0, room));
    bytes.remove_prefix(std::min(room, bytes.size()));
    link_->schedule_flush();
  }
  co_return true;
}

Task<> Channel::write_from(wire::Stream stream, WatchedFd* source) {
  bool open = true;
  for (std::string buffer; open;) {
    const std::string_view piece = co_await read_piece(source, &buffer);
    open = !piece.empty();
    if (open) open = co_await write(stream, piece);
  }
}

void Channel::send(Kind kind, wire::Stream stream, std::string payload, Fd descriptor) {
  if (over_) return;
  if (kind == Kind::result || kind == Kind::failure) answered_ = true;
  link_->session_.send({kind, id_, stream, std::move(payload), std::move(descriptor)});
  link_->schedule_flush();
}

Task<bool> Channel::tell(std::string lines) {
  const Mutex::Lock lock = co_await telling_.lock();
  told_.reset();
  send(Kind::tell, wire::Stream::err, std::move(lines));
  while (!told_ && !over_ && !answered_) co_await changed_.wait();
  co_return told_.value_or(false);
}

void Channel::close() {
  if (over_) return;
  if (link_->options_.role == wire::Role::caller) {
    link_->session_.close(id_);
    link_->schedule_flush();
  } else if (!answered_) {
    answer<std::monostate>(fail(Code::io_error, "the daemon dropped the call", "see its log"));
  }
  inbox_.clear();
  end(call_cancelled());
}

void Channel::when_over(Action action) {
  if (over_) {
    action();
  } else {
    when_over_ = std::move(action);
  }
}

void Channel::deliver(Frame frame) {
  changed_.notify();
  if (frame.kind == Kind::told) told_ = wire::decode<bool>(frame.payload).value_or(false);
  if (over_ || frame.kind == Kind::credit || frame.kind == Kind::told) return;
  if (frame.kind == Kind::close) {
    inbox_.clear();
    end(call_cancelled());
    return;
  }
  if (frame.kind == Kind::result || frame.kind == Kind::failure) answered_ = true;
  if (observer_ && (frame.kind == Kind::result || frame.kind == Kind::failure))
    show_to_observer(frame);
  Frame* last = inbox_.empty() ? nullptr : &inbox_.back();
  if (last != nullptr && last->kind == Kind::data && frame.kind == Kind::data &&
      last->stream == frame.stream && last->payload.size() < wire::kLargestData) {
    last->payload += frame.payload;
  } else if (last != nullptr && last->kind == Kind::resize && frame.kind == Kind::resize) {
    // Flow control does not limit resize frames, and only the newest one matters.
    *last = std::move(frame);
  } else {
    inbox_.push_back(std::move(frame));
  }
}

void Channel::show_to_observer(Frame& reply) {
  Result<std::string> outcome = reply.payload;
  if (reply.kind == Kind::failure) {
    const Result<Error> error = wire::decode<Error>(reply.payload);
    outcome = std::unexpected(error ? *error : error.error());
  }
  std::exchange(observer_, nullptr)(outcome);
  reply.payload = outcome ? std::move(*outcome) : wire::encode(outcome.error());
}

void Channel::end(Error reason) {
  if (over_) return;
  if (observer_) {
    Result<std::string> outcome = std::unexpected(reason);
    std::exchange(observer_, nullptr)(outcome);
  }
  over_ = std::move(reason);
  changed_.notify();
  // Posted, because the action may drop the last reference to this or another channel.
  if (when_over_) link_->loop_.post(std::exchange(when_over_, nullptr));
}

Link::Link(Loop& loop, Fd socket, Options options)
    : loop_(loop),
      socket_(loop, std::move(socket)),
      options_(std::move(options)),
      session_(options_.role),
      changed_(loop) {}

std::shared_ptr<Link> Link::start(Loop& loop, Fd socket, Options options) {
  auto link = std::make_shared<Link>(loop, std::move(socket), std::move(options));
  loop.spawn(read_frames(link));
  return link;
}

Task<> Link::read_frames(std::shared_ptr<Link> self) {
  while (!self->ended()) {
    if (auto read = self->read_once(); !read) {
      self->end_with(std::move(read.error()));
      break;
    }
    self->schedule_flush();
    if (self->options_.make_room && !self->ended()) {
      const auto make_room = self->options_.make_room;
      const Result<> has_room = co_await make_room(self->held_input());
      // A call that has begun cannot be refused. Each read then waits anew, which slows the caller.
      if (!has_room && self->channels_.empty()) self->end_with(has_room.error());
      if (self->ended()) break;
    }
    co_await self->socket_.readable();
  }
}

size_t Link::held_input() const {
  size_t bytes = session_.unparsed();
  for (const auto& [id, channel] : channels_) {
    bytes += channel->request_size_;
    for (const Frame& frame : channel->inbox_) bytes += frame.payload.size();
  }
  return bytes;
}

size_t Link::largest_backlog() const {
  return options_.make_room ? 4 * wire::kLargestData : kLargestBacklog;
}

Result<> Link::read_once() {
  CARREL_TRY(const bool open, wire::receive(socket_.get(), session_));
  if (options_.trusts_caller) last_heard_ = Clock::now();
  unanswered_pings_ = 0;
  while (!ended()) {
    CARREL_TRY(std::optional<Frame> frame, session_.next());
    if (!frame) break;
    dispatch(std::move(*frame));
  }
  // Flow control does not limit pongs and refusals, so a caller that is not trusted, such as one
  // over a tunnel, could make them pile up.
  if (options_.role == wire::Role::callee && !options_.trusts_caller &&
      (session_.backlog() > 8 * kLargestBacklog ||
       session_.open_channels() > kMostCallsOfOneCaller)) {
    return fail(Code::protocol_error, "it sent more than it waited for");
  }
  changed_.notify();
  if (!open) return fail(Code::io_error, "its connection closed");
  return {};
}

void Link::dispatch(Frame frame) {
  if (frame.kind == Kind::open) {
    auto channel = std::make_shared<Channel>(shared_from_this(), frame.channel);
    channel->request_size_ = frame.payload.size();
    options_.on_call(std::move(channel), std::move(frame));
  } else if (frame.kind == Kind::note) {
    // Call a copy of the handler, because the handler may end the link, which clears `on_note_`.
    if (const auto handler = on_note_) handler(std::move(frame));
  } else if (const auto found = channels_.find(frame.channel); found != channels_.end()) {
    found->second->deliver(std::move(frame));
  }
}

Task<Result<>> Link::greeting(Clock::duration patience) {
  const auto deadline = Clock::now() + patience;
  while (!session_.greeted() && !ended()) {
    if (Clock::now() >= deadline) {
      end("it did not answer in time");
    } else {
      co_await changed_.wait_until(deadline);
    }
  }
  if (cause_) co_return std::unexpected(*cause_);
  co_return Result<>();
}

std::shared_ptr<Channel> Link::open(std::string_view request, Fd descriptor) {
  const uint32_t id = session_.open(ended() ? "" : request, ended() ? Fd() : std::move(descriptor));
  schedule_flush();
  return std::make_shared<Channel>(shared_from_this(), id);
}

void Link::on_note(std::function<void(Frame)> handler, Action after_last) {
  if (ended()) return after_last();
  on_note_ = std::move(handler);
  after_last_note_ = std::move(after_last);
}

void Link::note(std::string_view payload) {
  if (session_.backlog() > 2 * wire::kLargestRequest + 8 * kLargestBacklog)
    end("it stopped reading");
  if (ended()) return;
  session_.note(payload);
  schedule_flush();
}

void Link::refuse_all(const Error& error) {
  for (const auto& [id, channel] : channels_)
    channel->answer<std::monostate>(std::unexpected(error));
  end_with(error);
}

void Link::check_heartbeat() {
  if (ended() || session_.open_channels() == 0) return;
  if (++unanswered_pings_ > 4) {
    end("it stopped answering");
    return;
  }
  session_.ping();
  schedule_flush();
}

// The flush is deferred, so that frames sent in one turn of the loop share a system call.
void Link::schedule_flush() {
  if (ended() || session_.backlog() == 0 || std::exchange(flushing_, true)) return;
  loop_.post([self = shared_from_this()] {
    self->flush();
    if (self->flushing_) self->loop_.spawn(write_backlog(self));
  });
}

void Link::flush() {
  const bool was_full = session_.backlog() >= largest_backlog();
  if (!ended()) {
    if (auto flushed = wire::flush(socket_.get(), session_); !flushed) end_with(flushed.error());
  }
  flushing_ = !ended() && session_.backlog() > 0;
  if (!was_full) return;
  for (const auto& [id, channel] : channels_) channel->changed_.notify();
}

Task<> Link::write_backlog(std::shared_ptr<Link> self) {
  while (self->flushing_ && !self->ended()) {
    co_await self->socket_.writable();
    self->flush();
  }
}

Error Link::lost() const {
  Error error = options_.when_lost;
  if (cause_) error.message += concat(": ", cause_->message);
  return error;
}

void Link::end_with(Error cause) {
  if (ended()) return;
  if (const auto known = std::exchange(options_.known_cause, nullptr); known && !known().empty())
    cause.message = known();
  cause_ = std::move(cause);
  // Try a last flush: our hello may be the peer's only clue to the cause, as when versions differ.
  [[maybe_unused]] const Result<> flushed = wire::flush(socket_.get(), session_);
  socket_.close();
  changed_.notify();
  for (const auto& [id, channel] : channels_) channel->end(lost());
  options_.on_call = nullptr;
  on_note_ = nullptr;
  // Posted, because a note that is being sent or handled may be what ended the link.
  if (after_last_note_) loop_.post(std::exchange(after_last_note_, nullptr));
  if (const auto on_end = std::exchange(options_.on_end, nullptr)) on_end(*cause_);
}

}  // namespace carrel
