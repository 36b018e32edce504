#include "lib/net/http_stream.h"

#include <map>

#include "lib/base/text.h"

namespace carrel::net {
namespace {

// A larger piece is not copied in order to send it in one write with its framing.
constexpr size_t kLargestJoinedPiece = size_t{16} << 10U;

std::string start_line_of(const Head& head, bool is_http_1_1) {
  const char* version = is_http_1_1 ? "HTTP/1.1" : "HTTP/1.0";
  if (head.status == 0) return concat(head.method, " ", head.target, " ", version);
  return head.reason.empty() ? status_line(head.status)
                             : concat(version, " ", head.status, " ", head.reason);
}

void restore_spellings(Headers& headers, std::span<const std::string> spellings) {
  std::map<std::string, std::string_view> by_name;
  for (const std::string& each : spellings) by_name[lower_case(each)] = each;
  for (auto& header : headers) {
    if (const auto found = by_name.find(header.first); found != by_name.end())
      header.first = found->second;
  }
}

}  // namespace

bool opens_tunnel(std::string_view method, int status) {
  return status == 101 || (method == "CONNECT" && status / 100 == 2);
}

void Http1Stream::answer(const Head& request, std::string_view body) {
  given_body_ = body;
  has_final_head_ = true;
  method_ = request.method;
  takes_chunks_ = request.is_http_1_1;
  keeps_alive_ = request.keep_alive;
}

Task<Result<Head>> Http1Stream::read_head() {
  reader_.emplace(socket_,
                  peer_ == Peer::client ? HttpReader::Kind::request : HttpReader::Kind::response);
  CARREL_CO_CHECK(co_await reader_->read_head());
  Head head = reader_->head();
  input_ = Framing::declared;
  if (peer_ == Peer::client) {
    answer(head);
  } else if (method_ == "HEAD" || head.status < 200 || head.status == 204 || head.status == 304 ||
             opens_tunnel(method_, head.status)) {
    input_ = Framing::none;
    // Beast takes a response without a length for one that ends with its connection.
    head.keep_alive = head.is_http_1_1 ? !head.lists("connection", "close")
                                       : head.lists("connection", "keep-alive");
  } else if (!head.chunked && !head.content_length) {
    input_ = Framing::until_close;
  }
  keeps_alive_ = keeps_alive_ && head.keep_alive && input_ != Framing::until_close;
  has_final_head_ = head.status / 100 != 1;
  co_return head;
}

bool Http1Stream::has_more() const {
  return !given_body_.empty() || input_ == Framing::until_close ||
         (input_ == Framing::declared && !reader_->finished());
}

Task<Result<std::string_view>> Http1Stream::read_body() {
  if (input_ == Framing::none) co_return std::exchange(given_body_, {});
  if (input_ == Framing::declared) co_return co_await reader_->read_body();
  const bool is_open = co_await socket_.fill_to(1);
  if (!is_open && (socket_.broken() || socket_.get() < 0))
    co_return fail(Code::io_error, "the body was cut short");
  if (!is_open) input_ = Framing::none;
  const std::string_view piece = socket_.unread();
  socket_.consume(piece.size());
  co_return piece;
}

Task<Result<>> Http1Stream::splice_body_to(HttpStream* other) {
  if (input_ != Framing::declared || other->socket() == nullptr ||
      reader_->head().content_length.value_or(0) <= kLargestJoinedPiece)
    co_return Result<>();
  co_await other->write("");
  co_return co_await reader_->pass_body_to(other->socket());
}

void Http1Stream::start(const Head& head, bool has_body) {
  if (peer_ == Peer::server) method_ = head.method;
  const bool is_interim = head.status / 100 == 1;
  if (is_interim && !takes_chunks_) return;
  const bool is_chunked = head.chunked && takes_chunks_;
  sends_chunks_ = has_body && is_chunked;
  if (!is_interim)
    keeps_alive_ =
        keeps_alive_ && head.keep_alive && (!has_body || is_chunked || head.content_length);
  Headers headers = without(head.headers, "connection content-length transfer-encoding");
  if (head.content_length) headers.emplace_back("content-length", concat(*head.content_length));
  if (is_chunked) headers.emplace_back("transfer-encoding", "chunked");
  if (!head.header("upgrade").empty() && (head.status == 0 || head.status == 101)) {
    headers.emplace_back("connection", "Upgrade");
  } else if (!is_interim && !opens_tunnel(method_, head.status) &&
             (!keeps_alive_ || head.lists("connection", "keep-alive") || !takes_chunks_)) {
    headers.emplace_back("connection", keeps_alive_ ? "keep-alive" : "close");
  }
  restore_spellings(headers, head.spellings);
  unsent_ += format_head(start_line_of(head, head.is_http_1_1 || is_chunked), headers);
}

Task<bool> Http1Stream::send(std::string_view piece, std::string ending) {
  std::string bytes = std::exchange(unsent_, {});
  if (sends_chunks_ && !piece.empty()) {
    bytes += chunk_heading(piece.size());
    ending.insert(0, "\r\n");
  }
  if (piece.size() <= kLargestJoinedPiece || sends_chunks_) {
    bytes.append(piece).append(ending);
    piece = {};
  }
  const bool is_open = co_await socket_.write(bytes);
  if (!is_open) co_return false;
  co_return co_await socket_.write(piece);
}

Task<bool> Http1Stream::finish(std::string_view piece, Headers trailers) {
  std::string ending = sends_chunks_ ? format_head("0", trailers) : "";
  has_finished_ = co_await send(piece, std::move(ending));
  co_return has_finished_;
}

bool Http1Stream::is_reusable() const {
  return keeps_alive_ && has_finished_ && has_final_head_ && !has_more();
}

}  // namespace carrel::net
