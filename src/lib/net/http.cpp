#include "lib/net/http.h"

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <charconv>

#include "lib/base/text.h"

namespace carrel::net {

namespace beast = boost::beast;
using beast::error_code;

namespace {

std::unexpected<Error> malformed(std::string_view why) {
  return fail(Code::invalid_request, concat("the message is not HTTP/1.1: ", why),
              "check the client, and whether the server expects https or http");
}

}  // namespace

struct HttpReader::Parser {
  virtual ~Parser() = default;
  virtual size_t feed(std::string_view bytes, error_code& error) = 0;
  virtual bool done() const = 0;

  Head head;
  Headers trailers;
  bool has_head = false;
  // The body bytes just parsed. Points into the input of the last feed().
  std::string_view piece;
};

template <bool is_request>
class HttpReader::BeastParser final : public Parser, beast::http::basic_parser<is_request> {
 public:
  BeastParser() {
    this->header_limit(kLargestHead);
    this->body_limit(UINT64_MAX);
  }

  size_t feed(std::string_view bytes, error_code& error) override {
    return this->put(boost::asio::const_buffer(bytes.data(), bytes.size()), error);
  }
  bool done() const override { return this->is_done(); }

 private:
  using View = beast::string_view;

  void on_request_impl(beast::http::verb /*verb*/, View method, View target, int version,
                       error_code& /*error*/) override {
    head.method = method;
    head.target = target;
    head.is_http_1_1 = version >= 11;
  }
  void on_response_impl(int status, View reason, int version, error_code& /*error*/) override {
    head.status = status;
    head.reason = reason;
    head.is_http_1_1 = version >= 11;
  }
  void on_field_impl(beast::http::field /*field*/, View name, View value,
                     error_code& /*error*/) override {
    // Beast reports trailers here too, and they must not be mistaken for headers.
    (has_head ? trailers : head.headers).emplace_back(lower_case(name), value);
    if (!has_head && head.headers.back().first != std::string_view(name))
      head.spellings.emplace_back(name);
  }
  void on_header_impl(error_code& /*error*/) override {
    has_head = true;
    if (const auto length = this->content_length()) head.content_length = *length;
    head.chunked = this->chunked();
    head.keep_alive = this->keep_alive();
  }
  size_t on_chunk_body_impl(uint64_t /*remaining*/, View body, error_code& /*error*/) override {
    piece = body;
    return body.size();
  }
  size_t on_body_impl(View body, error_code& /*error*/) override { return body.size(); }
  void on_body_init_impl(const boost::optional<uint64_t>& /*length*/,
                         error_code& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, View /*extensions*/,
                            error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}
};

std::string_view Head::header(std::string_view name) const {
  const auto found = std::ranges::find(headers, name, &Headers::value_type::first);
  return found != headers.end() ? std::string_view(found->second) : std::string_view();
}

bool Head::lists(std::string_view name, std::string_view member) const {
  return std::ranges::any_of(headers, [&](const auto& each) {
    return each.first == name &&
           std::ranges::any_of(split(each.second, ','), [&](std::string_view item) {
             return lower_case(trim(item.substr(0, item.find(';')))) == member;
           });
  });
}

void Head::set(std::string_view name, std::string value) {
  const std::string lower = lower_case(name);
  headers = without(std::move(headers), lower);
  headers.emplace_back(lower, std::move(value));
  if (lower != name) spellings.emplace_back(name);
}

Headers without(Headers headers, std::string_view names) {
  const std::vector<std::string_view> dropped = split(names, ' ');
  std::erase_if(headers,
                [&](const auto& header) { return std::ranges::count(dropped, header.first) > 0; });
  return headers;
}

HttpReader::HttpReader(Socket& socket, Kind kind) : socket_(socket) {
  if (kind == Kind::request) {
    parser_ = std::make_unique<BeastParser<true>>();
  } else {
    parser_ = std::make_unique<BeastParser<false>>();
  }
}

HttpReader::~HttpReader() = default;

const Head& HttpReader::head() const { return parser_->head; }

const Headers& HttpReader::trailers() const { return parser_->trailers; }

bool HttpReader::finished() const {
  return head().chunked ? parser_->done() : parser_->has_head && left_ == 0;
}

std::unexpected<Error> HttpReader::cut_short(std::string_view part) const {
  if (socket_.timed_out()) {
    return fail(Code::too_slow, concat("the ", part, " did not arrive in time"),
                "nothing was changed; send it again");
  }
  return fail(Code::invalid_request, concat("the ", part, " was cut short"),
              "nothing was changed; send it again");
}

Task<Result<>> HttpReader::read_head() {
  for (size_t size = 0; !parser_->has_head;) {
    // Some clients send an empty line after a body.
    for (; size < 8 && socket_.unread().starts_with("\r\n"); size += 2) socket_.consume(2);
    error_code error;
    const size_t used = socket_.unread().empty() ? 0 : parser_->feed(socket_.unread(), error);
    socket_.consume(used);
    size += used;
    const size_t waiting = parser_->has_head ? 0 : socket_.unread().size();
    if (size + waiting > kLargestHead || error == beast::http::error::header_limit) {
      co_return fail(Code::too_large, "the headers are over the limit of 64 KiB",
                     "send the data in the body");
    }
    if (error && error != beast::http::error::need_more) co_return malformed(error.message());
    if (parser_->has_head) break;
    // Refuse input that is plainly not HTTP now, or the parser would wait for a CRLF that may never
    // come.
    const std::string_view start = socket_.unread();
    if (size < 8 && !start.empty() && start != "\r" &&
        (start[0] < 'A' || start[0] > 'Z' || start.contains("\n\n"))) {
      co_return malformed("it does not start with a method, or its lines do not end in CRLF");
    }
    const bool open = co_await socket_.fill();
    if (!open) co_return cut_short("header");
  }
  const std::string coding = lower_case(head().header("transfer-encoding"));
  const auto codings =
      std::ranges::count(head().headers, "transfer-encoding", &Headers::value_type::first);
  if (codings > 1 || (codings == 1 && (!head().chunked || coding != "chunked")))
    co_return malformed("the only Transfer-Encoding is chunked");
  if (codings == 1 &&
      (!head().header("content-length").empty() || (!head().is_http_1_1 && head().status == 0)))
    co_return malformed("its body could end in two places");
  left_ = head().content_length.value_or(0);
  co_return Result<>();
}

Task<Result<std::string_view>> HttpReader::read_body() {
  for (bool starved = socket_.unread().empty(); !finished();) {
    if (starved) {
      if (socket_.unread().size() > kLargestHead)
        co_return malformed("a chunk's header is too long");
      const bool open = co_await socket_.fill();
      if (!open) co_return cut_short("body");
    }
    if (!head().chunked) {
      const std::string_view piece = socket_.unread().substr(0, left_);
      socket_.consume(piece.size());
      left_ -= piece.size();
      co_return piece;
    }
    error_code error;
    socket_.consume(parser_->feed(socket_.unread(), error));
    if (error && error != beast::http::error::need_more) co_return malformed(error.message());
    if (!parser_->piece.empty()) co_return std::exchange(parser_->piece, {});
    starved = error.failed() || socket_.unread().empty();
  }
  co_return std::string_view();
}

Task<Result<>> HttpReader::pass_body_to(Socket* other) {
  const uint64_t passed = co_await socket_.pass_to(other, left_);
  left_ -= passed;
  if (left_ > 0) co_return cut_short("body");
  co_return Result<>();
}

std::string format_head(std::string_view start_line, const Headers& headers) {
  std::string text = concat(start_line, "\r\n");
  for (const auto& [name, value] : headers) {
    if (value.find_first_of("\r\n") == std::string::npos) text += concat(name, ": ", value, "\r\n");
  }
  return text + "\r\n";
}

std::string status_line(int status) {
  return concat("HTTP/1.1 ", status, " ",
                std::string_view(beast::http::obsolete_reason(beast::http::int_to_status(status))));
}

std::string chunk_heading(uint64_t size) {
  std::array<char, 16> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), size, 16).ptr;
  return concat(std::string_view(digits.data(), end), "\r\n");
}

std::string format_chunk(std::string_view bytes) {
  return concat(chunk_heading(bytes.size()), bytes, "\r\n");
}

std::optional<std::string> percent_decode(std::string_view text, bool plus_is_space) {
  for (size_t at = 0; (at = text.find('%', at)) != std::string_view::npos; ++at) {
    if (percent_decoded(text.substr(at, 3)).size() != 1 || at + 3 > text.size())
      return std::nullopt;
  }
  std::string spaced(text);
  if (plus_is_space) std::ranges::replace(spaced, '+', ' ');
  return percent_decoded(spaced);
}

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (const char& each : text) {
    const bool is_plain = std::isalnum(static_cast<unsigned char>(each)) != 0 ||
                          std::string_view("-._~").contains(each);
    encoded += is_plain ? std::string(1, each) : "%" + to_hex({&each, 1});
  }
  return encoded;
}

std::optional<std::vector<QueryItem>> parse_query(std::string_view text) {
  std::vector<QueryItem> items;
  for (const std::string_view pair : split(text, '&')) {
    const size_t equals = pair.find('=');
    std::optional<std::string> name = percent_decode(pair.substr(0, equals), true);
    if (!name) return std::nullopt;
    items.push_back({.name = std::move(*name)});
    if (equals == std::string_view::npos) continue;
    items.back().value = percent_decode(pair.substr(equals + 1), true);
    if (!items.back().value) return std::nullopt;
  }
  return items;
}

}  // namespace carrel::net
