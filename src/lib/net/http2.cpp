#include "lib/net/http2.h"

#include <nghttp2/nghttp2.h>

#include "lib/base/text.h"

namespace carrel::net {
namespace {

constexpr uint32_t kMostStreams = 100;
constexpr size_t kLargestFieldSection = size_t{32} << 10U;
constexpr size_t kMostWaitingHeads = 8;
// The connection's window opens as data arrives, so that an unread stream stops no other. Memory is
// bounded by the streams' windows, of which a few are widened, to send at full speed.
constexpr int32_t kStreamWindow = 128 << 10;
constexpr size_t kMostWideStreams = 3;
constexpr int32_t kWideWindow = 1 << 20;
constexpr size_t kLargestWrite = size_t{64} << 10U;
constexpr int64_t kMostEmptyFrames = 1000;
constexpr auto kTimeForEmptyFrame = std::chrono::milliseconds(10);

std::string_view view_of(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// The library copies the texts, and changes none.
std::vector<nghttp2_nv> fields_of(Headers& headers) {
  std::vector<nghttp2_nv> fields;
  for (auto& [name, value] : headers)
    fields.push_back({reinterpret_cast<uint8_t*>(name.data()),
                      reinterpret_cast<uint8_t*>(value.data()), name.size(), value.size(),
                      NGHTTP2_NV_FLAG_NONE});
  return fields;
}

Headers with_pseudo_headers(const Head& head, bool has_tls) {
  Headers all{{":status", concat(head.status)}};
  if (head.status == 0)
    all = {{":method", head.method}, {":authority", std::string(head.header("host"))}};
  if (head.status == 0 && head.method != "CONNECT")
    all.insert(all.end(), {{":scheme", has_tls ? "https" : "http"}, {":path", head.target}});
  std::ranges::move(
      without(head.headers, "host connection keep-alive upgrade transfer-encoding content-length"),
      std::back_inserter(all));
  if (head.content_length) all.emplace_back("content-length", concat(*head.content_length));
  return all;
}

bool ends_stream(const nghttp2_frame* frame) {
  return (frame->hd.type == NGHTTP2_DATA || frame->hd.type == NGHTTP2_HEADERS) &&
         (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

}  // namespace

struct Http2Connection::Callbacks {
  static Http2Connection& of(void* user) { return *static_cast<Http2Connection*>(user); }

  static int on_begin_frame(nghttp2_session* /*session*/, const nghttp2_frame_hd* frame,
                            void* user) {
    const bool is_neutral =
        frame->type == NGHTTP2_HEADERS ||
        (frame->type == NGHTTP2_DATA && (frame->flags & NGHTTP2_FLAG_END_STREAM) != 0);
    return is_neutral || of(user).count_frame(frame->type == NGHTTP2_DATA && frame->length > 0)
               ? 0
               : NGHTTP2_ERR_CALLBACK_FAILURE;
  }

  static int on_begin_headers(nghttp2_session* /*session*/, const nghttp2_frame* frame,
                              void* user) {
    Http2Connection& self = of(user);
    if (self.peer_ == Peer::client && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
      self.unclaimed_[frame->hd.stream_id] =
          std::make_unique<Http2Stream>(self.shared_from_this(), frame->hd.stream_id);
    return 0;
  }

  static int on_header(nghttp2_session* /*session*/, const nghttp2_frame* frame,
                       const uint8_t* name, size_t name_size, const uint8_t* value,
                       size_t value_size, uint8_t /*flags*/, void* user) {
    Http2Stream* stream = of(user).find(frame->hd.stream_id);
    if (stream == nullptr) return 0;
    // HTTP/2 counts 32 bytes more for each field.
    stream->arriving_bytes_ += name_size + value_size + 32;
    if (stream->arriving_bytes_ > kLargestFieldSection ||
        stream->heads_.size() >= kMostWaitingHeads)
      return NGHTTP2_ERR_CALLBACK_FAILURE;
    stream->take_header(view_of(name, name_size), view_of(value, value_size));
    return 0;
  }

  static int on_data(nghttp2_session* session, uint8_t /*flags*/, int32_t id, const uint8_t* bytes,
                     size_t size, void* user) {
    Http2Stream* stream = of(user).find(id);
    if (stream != nullptr) {
      stream->input_ += view_of(bytes, size);
      stream->changed_.notify();
    }
    return ::nghttp2_session_consume_connection(session, size);
  }

  static int on_frame(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* user) {
    if (frame->hd.type == NGHTTP2_GOAWAY) of(user).has_goaway_ = true;
    Http2Stream* stream = of(user).find(frame->hd.stream_id);
    if (stream == nullptr) return 0;
    if (frame->hd.type == NGHTTP2_HEADERS) stream->take_end_of_headers(ends_stream(frame));
    if (ends_stream(frame)) stream->has_input_ended_ = true;
    stream->changed_.notify();
    return 0;
  }

  static int on_frame_sent(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* user) {
    if (frame->hd.type == NGHTTP2_DATA || frame->hd.type == NGHTTP2_HEADERS)
      of(user).count_frame(true);
    // A stream that is refused costs the peer as much as one that it cancels.
    if (frame->hd.type == NGHTTP2_RST_STREAM && of(user).peer_ == Peer::client)
      of(user).count_frame(false);
    if (Http2Stream* stream = of(user).find(frame->hd.stream_id);
        stream != nullptr && ends_stream(frame)) {
      stream->has_output_ended_ = true;
      stream->changed_.notify();
    }
    return 0;
  }

  static int on_frame_not_sent(nghttp2_session* /*session*/, const nghttp2_frame* frame,
                               int /*error*/, void* user) {
    if (Http2Stream* stream = of(user).find(frame->hd.stream_id);
        stream != nullptr && frame->hd.type == NGHTTP2_HEADERS)
      stream->take_close(frame->headers.cat == NGHTTP2_HCAT_REQUEST ? NGHTTP2_REFUSED_STREAM
                                                                    : NGHTTP2_INTERNAL_ERROR);
    return 0;
  }

  static int on_close(nghttp2_session* /*session*/, int32_t id, uint32_t code, void* user) {
    if (Http2Stream* stream = of(user).find(id)) stream->take_close(code);
    return 0;
  }

  static ssize_t read_output(nghttp2_session* session, int32_t id, uint8_t* place, size_t room,
                             uint32_t* flags, nghttp2_data_source* /*source*/, void* user) {
    Http2Stream* stream = of(user).find(id);
    if (stream == nullptr || stream->is_closed_) return NGHTTP2_ERR_DEFERRED;
    const size_t size = stream->output_.copy(reinterpret_cast<char*>(place), room);
    stream->output_.remove_prefix(size);
    if (!stream->output_.empty()) return static_cast<ssize_t>(size);
    stream->changed_.notify();
    if (!stream->ending_)
      return size > 0 ? static_cast<ssize_t>(size) : ssize_t{NGHTTP2_ERR_DEFERRED};
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (const auto fields = fields_of(*stream->ending_); !fields.empty()) {
      *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
      if (::nghttp2_submit_trailer(session, id, fields.data(), fields.size()) != 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return static_cast<ssize_t>(size);
  }
};

Http2Connection::Http2Connection(Loop& loop, Socket& socket, Peer peer)
    : loop_(loop),
      socket_(socket),
      peer_(peer),
      has_output_(loop),
      frames_allowed_(kMostEmptyFrames) {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_option* options = nullptr;
  if (::nghttp2_session_callbacks_new(&callbacks) != 0 || ::nghttp2_option_new(&options) != 0)
    throw std::bad_alloc();
  ::nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, Callbacks::on_begin_frame);
  ::nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, Callbacks::on_begin_headers);
  ::nghttp2_session_callbacks_set_on_header_callback(callbacks, Callbacks::on_header);
  ::nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::on_data);
  ::nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::on_frame);
  ::nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, Callbacks::on_frame_sent);
  ::nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks,
                                                             Callbacks::on_frame_not_sent);
  ::nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::on_close);
  ::nghttp2_option_set_no_auto_window_update(options, 1);
  const auto make =
      peer == Peer::client ? ::nghttp2_session_server_new2 : ::nghttp2_session_client_new2;
  const int status = make(&session_, callbacks, this, options);
  ::nghttp2_session_callbacks_del(callbacks);
  ::nghttp2_option_del(options);
  if (status != 0) throw std::bad_alloc();
  const auto settings = std::to_array<nghttp2_settings_entry>(
      {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMostStreams},
       {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, kLargestFieldSection},
       {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kStreamWindow},
       {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}});
  ::nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  ::nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, 8 * kWideWindow);
}

Http2Connection::~Http2Connection() { ::nghttp2_session_del(session_); }

Http2Stream* Http2Connection::find(int32_t id) const {
  const auto found = streams_.find(id);
  return found != streams_.end() ? found->second : nullptr;
}

bool Http2Connection::count_frame(bool carries_data) {
  const int64_t earned = (Clock::now() - counted_) / kTimeForEmptyFrame;
  counted_ += earned * kTimeForEmptyFrame;
  // Each piece of data may be answered by updates of two windows, and a ping.
  frames_allowed_ = std::min(kMostEmptyFrames, frames_allowed_ + earned + (carries_data ? 4 : -1));
  return frames_allowed_ >= 0;
}

void Http2Connection::go_away() {
  if (is_ended_) return;
  ::nghttp2_submit_goaway(session_, NGHTTP2_FLAG_NONE,
                          ::nghttp2_session_get_last_proc_stream_id(session_), NGHTTP2_NO_ERROR,
                          nullptr, 0);
  has_output_.notify();
}

Task<Result<>> Http2Connection::read_frames() {
  for (;;) {
    const bool is_open = co_await socket_.fill_to(1);
    if (!is_open) co_return Result<>();
    const std::string_view bytes = socket_.unread();
    socket_.consume(bytes.size());
    const ssize_t status = ::nghttp2_session_mem_recv(
        session_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    if (status < 0 || frames_allowed_ < 0)
      co_return fail(
          Code::protocol_error,
          concat(peer_ == Peer::client ? "the program" : "the host", " broke the rules of HTTP/2: ",
                 status >= 0 || status == NGHTTP2_ERR_CALLBACK_FAILURE
                     ? "too many empty frames, or headers over 32 KiB"
                     : ::nghttp2_strerror(static_cast<int>(status))));
    for (auto& [id, stream] : std::exchange(unclaimed_, {})) {
      if (stream->is_closed_) continue;
      if (stream->heads_.empty()) {
        unclaimed_[id] = std::move(stream);
      } else {
        on_stream(std::move(stream));
      }
    }
    if (std::exchange(has_goaway_, false) && on_goaway) on_goaway();
    has_output_.notify();
  }
}

Task<> Http2Connection::write_frames() {
  for (bool is_open = true; is_open && !is_ended_;) {
    std::string bytes;
    for (ssize_t size = 1; size > 0 && bytes.size() < kLargestWrite;) {
      const uint8_t* frame = nullptr;
      size = ::nghttp2_session_mem_send(session_, &frame);
      if (size > 0) bytes += view_of(frame, static_cast<size_t>(size));
      is_open = size >= 0;
    }
    if (!bytes.empty()) {
      is_open = co_await socket_.write(bytes);
    } else if (::nghttp2_session_want_read(session_) == 0 &&
               ::nghttp2_session_want_write(session_) == 0) {
      break;
    } else if (is_open) {
      co_await has_output_.wait();
    }
  }
  if (is_ended_) co_return;
  socket_.end_output();
  socket_.limit_waits(std::nullopt, Clock::now() + std::chrono::seconds(5));
}

Task<Result<>> Http2Connection::run() {
  const std::shared_ptr<Http2Connection> self = shared_from_this();
  const SideTask writing(loop_, write_frames());
  const Result<> read = co_await read_frames();
  is_ended_ = true;
  has_output_.notify();
  read ? socket_.close() : socket_.abort();
  unclaimed_.clear();
  for (const auto& [id, stream] : streams_) stream->take_close(NGHTTP2_INTERNAL_ERROR);
  co_await writing.join();
  co_return read;
}

Http2Stream::Http2Stream(std::shared_ptr<Http2Connection> connection, int32_t id)
    : connection_(std::move(connection)), id_(id), changed_(connection_->loop_) {
  if (id_ != 0) connection_->streams_[id_] = this;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
Http2Stream::~Http2Stream() {
  reset(has_output_ended_ && connection_->peer_ == Peer::client ? NGHTTP2_NO_ERROR
                                                                : NGHTTP2_CANCEL);
  if (is_wide_) --connection_->wide_streams_;
  connection_->streams_.erase(id_);
}

void Http2Stream::take_header(std::string_view name, std::string_view value) {
  if (has_final_head_) {
    trailers_.emplace_back(name, value);
  } else if (name == ":method") {
    arriving_.method = value;
  } else if (name == ":path") {
    arriving_.target = value;
  } else if (name == ":status") {
    arriving_.status = static_cast<int>(parse_unsigned(value).value_or(0));
  } else if (name == ":authority" || (name == "host" && arriving_.header("host") != value)) {
    arriving_.headers.emplace_back("host", value);
  } else if (!name.starts_with(':') && name != "host") {
    arriving_.headers.emplace_back(name, value);
  }
}

void Http2Stream::take_end_of_headers(bool ends_stream) {
  arriving_bytes_ = 0;
  if (has_final_head_) return;
  has_final_head_ = arriving_.status / 100 != 1;
  arriving_.content_length = parse_unsigned(arriving_.header("content-length"));
  arriving_.keep_alive = true;
  if (arriving_.method == "CONNECT") arriving_.target = arriving_.header("host");
  heads_.emplace_back(std::exchange(arriving_, {}), has_final_head_ && !ends_stream);
}

void Http2Stream::take_close(uint32_t code) {
  if (std::exchange(is_closed_, true)) return;
  changed_.notify();
  if (has_input_ended_ && has_output_ended_) return;
  reset_code_ = code;
  if (on_reset) on_reset();
}

void Http2Stream::reset(uint32_t code) {
  if (std::exchange(is_closed_, true)) return;
  reset_code_ = code;
  changed_.notify();
  if (id_ == 0 || connection_->is_ended_) return;
  ::nghttp2_submit_rst_stream(connection_->session_, NGHTTP2_FLAG_NONE, id_, code);
  connection_->has_output_.notify();
}

void Http2Stream::abort() { reset(NGHTTP2_CANCEL); }

// The peer may send more only once the reader has passed the last piece on.
void Http2Stream::release_piece() {
  if (piece_.empty()) return;
  ::nghttp2_session_consume_stream(connection_->session_, id_, piece_.size());
  if (!is_wide_ && std::ssize(piece_) >= kStreamWindow / 16 &&
      connection_->wide_streams_ < kMostWideStreams) {
    is_wide_ = true;
    ++connection_->wide_streams_;
    ::nghttp2_session_set_local_window_size(connection_->session_, NGHTTP2_FLAG_NONE, id_,
                                            kWideWindow);
  }
  std::string().swap(piece_);
  connection_->has_output_.notify();
}

Task<Result<Head>> Http2Stream::read_head() {
  while (heads_.empty() && !is_closed_) co_await changed_.wait();
  if (heads_.empty()) co_return fail(Code::io_error, "the stream was reset before its head");
  Head head = std::move(heads_.front().first);
  has_more_ = heads_.front().second;
  heads_.pop_front();
  co_return head;
}

Task<Result<std::string_view>> Http2Stream::read_body() {
  release_piece();
  while (!has_arrived() && !is_closed_) co_await changed_.wait();
  if (!has_arrived()) co_return fail(Code::io_error, "the stream was reset in its body");
  piece_.swap(input_);
  has_more_ = !has_input_ended_;
  co_return piece_;
}

void Http2Stream::start(const Head& head, bool has_body) {
  if (is_closed_) return;
  nghttp2_session* session = connection_->session_;
  Headers headers = with_pseudo_headers(head, connection_->socket_.has_tls());
  const std::vector<nghttp2_nv> fields = fields_of(headers);
  const nghttp2_data_provider provider{.read_callback = Http2Connection::Callbacks::read_output};
  const nghttp2_data_provider* body = has_body ? &provider : nullptr;
  int status = NGHTTP2_ERR_SESSION_CLOSING;
  if (connection_->is_ended_) {
    // Nothing would send it.
  } else if (head.status == 0) {
    status =
        ::nghttp2_submit_request(session, nullptr, fields.data(), fields.size(), body, nullptr);
    if (status > 0) connection_->streams_[id_ = status] = this;
  } else if (head.status / 100 == 1) {
    status = ::nghttp2_submit_headers(session, NGHTTP2_FLAG_NONE, id_, nullptr, fields.data(),
                                      fields.size(), nullptr);
  } else {
    status = ::nghttp2_submit_response(session, id_, fields.data(), fields.size(), body);
  }
  if (status < 0) take_close(NGHTTP2_REFUSED_STREAM);
  connection_->has_output_.notify();
}

Task<bool> Http2Stream::write(std::string_view piece) {
  if (is_closed_) co_return false;
  output_ = piece;
  ::nghttp2_session_resume_data(connection_->session_, id_);
  connection_->has_output_.notify();
  while (!output_.empty() && !is_closed_) co_await changed_.wait();
  const bool is_taken = output_.empty();
  output_ = {};
  co_return is_taken;
}

Task<bool> Http2Stream::finish(std::string_view piece, Headers trailers) {
  ending_ = std::move(trailers);
  co_await write(piece);
  while (!has_output_ended_ && !is_closed_) co_await changed_.wait();
  co_return has_output_ended_;
}

}  // namespace carrel::net
