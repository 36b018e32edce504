#include "protocol/session.h"

#include "lib/base/text.h"
#include "lib/base/version.h"
#include "protocol/codec.h"

namespace carrel::wire {
namespace {

constexpr size_t kLargestHello = 256;
constexpr size_t kMostWaitingDescriptors = 16;
// With this much unacknowledged on all channels together, each stream's window narrows, so that
// many stalled calls cost the peer little memory.
constexpr size_t kMostOutstanding = 8 * kWindow;
constexpr size_t kNarrowWindow = 2 * kLargestData;

std::unexpected<Error> violation(std::string_view what) {
  return fail(Code::protocol_error, concat("the peer sent ", what));
}

bool may_send(Role sender, Kind kind) {
  switch (kind) {
    case Kind::open:
    case Kind::resize:
    case Kind::close:
    case Kind::ping:
    case Kind::told:
      return sender == Role::caller;
    case Kind::handoff:
    case Kind::result:
    case Kind::failure:
    case Kind::pong:
    case Kind::tell:
    case Kind::started:
      return sender == Role::callee;
    case Kind::hello:
    case Kind::data:
    case Kind::eof:
    case Kind::credit:
    case Kind::note:
      return true;
  }
  return false;
}

}  // namespace

Session::Session(Role role) : role_(role) {
  queue(Kind::hello, 0, Stream::in,
        encode(Hello{std::string(kMagic), kProtocolVersion, std::string(kVersion)}));
}

void Session::feed(std::string_view bytes, std::vector<Fd> descriptors) {
  input_.erase(0, std::exchange(parsed_, 0));
  input_ += bytes;
  for (Fd& descriptor : descriptors) descriptors_.push_back(std::move(descriptor));
}

Result<std::optional<Frame>> Session::next() {
  for (;;) {
    CARREL_TRY(std::optional<Frame> frame, parse());
    if (!frame) return std::nullopt;
    CARREL_TRY(const bool wanted, admit(*frame));
    if (wanted) return frame;
  }
}

Result<> Session::check_header(const Header& header) const {
  if (greeted_ == (header.kind == Kind::hello)) return violation("a greeting out of turn");
  const Role peer = role_ == Role::caller ? Role::callee : Role::caller;
  if (header.reserved != 0 || !may_send(peer, header.kind)) return violation("a forbidden frame");
  size_t largest = kLargestData;
  if (header.kind == Kind::hello) largest = kLargestHello;
  if (header.kind == Kind::resize) largest = kLargestHello;
  if (header.kind == Kind::open || (header.kind == Kind::note && peer == Role::caller))
    largest = kLargestRequest;
  if (header.length > largest) return violation("an oversized frame");
  const bool needs_descriptor = header.kind == Kind::handoff;
  if (header.kind != Kind::open && header.kind != Kind::note &&
      header.has_descriptor != needs_descriptor) {
    return violation("a descriptor out of place");
  }
  return {};
}

Result<std::optional<Frame>> Session::parse() {
  if (descriptors_.size() > kMostWaitingDescriptors) return violation("stray descriptors");
  const std::string_view rest = std::string_view(input_).substr(parsed_);
  if (rest.empty()) {
    // Free the buffer, so that an idle sandbox's link does not hold on to its peak memory.
    std::string().swap(input_);
    parsed_ = 0;
  }
  if (rest.size() < kHeaderSize) return std::nullopt;
  const auto header = decode<Header>(rest.substr(0, kHeaderSize));
  if (!header) return violation("a malformed frame");
  CARREL_CHECK(check_header(*header));
  if (rest.size() < kHeaderSize + header->length) return std::nullopt;
  Frame frame{.kind = header->kind,
              .channel = header->channel,
              .stream = header->stream,
              .payload = std::string(rest.substr(kHeaderSize, header->length))};
  parsed_ += kHeaderSize + header->length;
  if (header->has_descriptor) {
    if (descriptors_.empty()) return violation("a frame without its descriptor");
    frame.descriptor = std::move(descriptors_.front());
    descriptors_.erase(descriptors_.begin());
  }
  return frame;
}

Result<> Session::accept_hello(const Frame& frame) {
  const auto hello = decode<Hello>(frame.payload);
  if (!hello || hello->magic != kMagic) return violation("a greeting that is not Carrel's");
  if (hello->protocol != kProtocolVersion || hello->version != kVersion) {
    return fail(Code::version_mismatch, concat("version ", printable(hello->version), " (protocol ",
                                               hello->protocol, "), but this program is version ",
                                               kVersion, " (protocol ", kProtocolVersion, ")"));
  }
  greeted_ = true;
  return {};
}

Result<bool> Session::admit(const Frame& frame) {
  if (frame.kind == Kind::hello) {
    CARREL_CHECK(accept_hello(frame));
    return false;
  }
  if (frame.kind == Kind::ping) queue(Kind::pong, 0, Stream::in, {});
  if (frame.kind == Kind::ping || frame.kind == Kind::pong) return false;
  if (frame.kind == Kind::note) return true;
  if (frame.kind == Kind::open) {
    if (frame.channel <= last_channel_) return violation("a channel number that was used before");
    last_channel_ = frame.channel;
    channels_[frame.channel];
    return true;
  }
  if (frame.channel == 0 || frame.channel > last_channel_) {
    return violation("a frame for a channel that was never opened");
  }
  const auto channel = channels_.find(frame.channel);
  if (channel == channels_.end()) return false;
  if (frame.kind == Kind::close) {
    forget(frame.channel);
    return true;
  }
  CARREL_CHECK(admit_on(channel->second, frame));
  return true;
}

Result<> Session::admit_on(Channel& channel, const Frame& frame) {
  if (role_ == Role::caller && channel.answered) return violation("a frame after its reply");
  Flow& flow = channel.flow(frame.stream);
  switch (frame.kind) {
    case Kind::data:
    case Kind::eof:
    case Kind::handoff:
      if (!peer_writes(frame.stream) || flow.ended) return violation("bytes on a closed stream");
      flow.ended = frame.kind != Kind::data;
      if (frame.payload.empty() != flow.ended) return violation("a frame of the wrong length");
      flow.outstanding += frame.payload.size();
      if (flow.outstanding > kWindow) return violation("more bytes than the window allows");
      return {};
    case Kind::credit: {
      const uint32_t count = decode<uint32_t>(frame.payload).value_or(0);
      if (peer_writes(frame.stream) || count == 0 || count > flow.outstanding) {
        return violation("credit for bytes that it never got");
      }
      flow.outstanding -= count;
      sent_outstanding_ -= count;
      return {};
    }
    case Kind::tell:
      if (std::exchange(channel.owes_told, true))
        return violation("a second request for a receipt");
      return {};
    case Kind::started:
      if (std::exchange(channel.started, true)) return violation("a second start");
      return {};
    case Kind::result:
    case Kind::failure:
      channel.answered = true;
      return {};
    default:
      return {};
  }
}

uint32_t Session::open(std::string_view request, Fd descriptor) {
  channels_[++last_channel_];
  queue(Kind::open, last_channel_, Stream::in, request, std::move(descriptor));
  return last_channel_;
}

bool Session::forget(uint32_t channel) {
  auto gone = channels_.extract(channel);
  if (gone.empty()) return false;
  for (const Stream stream : {Stream::in, Stream::out, Stream::err}) {
    if (!peer_writes(stream)) sent_outstanding_ -= gone.mapped().flow(stream).outstanding;
  }
  return true;
}

void Session::close(uint32_t channel) {
  if (forget(channel)) queue(Kind::close, channel, Stream::in, {});
}

void Session::note(std::string_view payload, Fd descriptor) {
  queue(Kind::note, 0, Stream::in, payload, std::move(descriptor));
}

void Session::ping() { queue(Kind::ping, 0, Stream::in, {}); }

size_t Session::room(uint32_t channel, Stream stream) const {
  const auto found = channels_.find(channel);
  if (found == channels_.end() || found->second.answered) return 0;
  const Flow& flow = found->second.flows.at(static_cast<size_t>(stream));
  const size_t window = sent_outstanding_ < kMostOutstanding ? kWindow : kNarrowWindow;
  return flow.ended ? 0 : window - std::min(window, flow.outstanding);
}

void Session::send_data(uint32_t channel, Stream stream, std::string_view bytes) {
  if (bytes.empty()) return;
  channels_.at(channel).flow(stream).outstanding += bytes.size();
  sent_outstanding_ += bytes.size();
  for (size_t offset = 0; offset < bytes.size(); offset += kLargestData) {
    queue(Kind::data, channel, stream, bytes.substr(offset, kLargestData));
  }
}

void Session::send(Frame frame) {
  const auto found = channels_.find(frame.channel);
  if (found == channels_.end() || found->second.answered) return;
  if (frame.kind == Kind::result || frame.kind == Kind::failure) found->second.answered = true;
  if (frame.kind == Kind::told) found->second.owes_told = false;
  if ((frame.kind == Kind::eof || frame.kind == Kind::handoff) &&
      std::exchange(found->second.flow(frame.stream).ended, true)) {
    return;
  }
  queue(frame.kind, frame.channel, frame.stream, frame.payload, std::move(frame.descriptor));
}

void Session::consumed(uint32_t channel, Stream stream, size_t count) {
  const auto found = channels_.find(channel);
  if (found == channels_.end() || found->second.answered) return;
  Flow& flow = found->second.flow(stream);
  flow.owed += count;
  // Credit goes out in batches, so a short command never causes any.
  if (flow.owed < kNarrowWindow / 2) return;
  flow.outstanding -= flow.owed;
  queue(Kind::credit, channel, stream, encode(static_cast<uint32_t>(std::exchange(flow.owed, 0))));
}

void Session::queue(Kind kind, uint32_t channel, Stream stream, std::string_view payload,
                    Fd descriptor) {
  const Header header{.length = static_cast<uint32_t>(payload.size()),
                      .channel = channel,
                      .kind = kind,
                      .stream = stream,
                      .has_descriptor = static_cast<bool>(descriptor)};
  // A descriptor travels with the first byte of a write, so it starts a segment.
  if (output_.empty() || descriptor || output_.back().bytes.size() >= kLargestData) {
    output_.push_back({.descriptor = std::move(descriptor)});
  }
  output_.back().bytes.append(encode(header)).append(payload);
  backlog_ += kHeaderSize + payload.size();
}

Session::Output Session::output() const {
  if (output_.empty()) return {.bytes = {}, .descriptor = -1};
  const Segment& first = output_.front();
  return {.bytes = std::string_view(first.bytes).substr(first.written),
          .descriptor = first.descriptor.get()};
}

void Session::wrote(size_t count) {
  Segment& first = output_.front();
  first.descriptor.reset();
  first.written += count;
  backlog_ -= count;
  if (first.written == first.bytes.size()) output_.pop_front();
}

}  // namespace carrel::wire
