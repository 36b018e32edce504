#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/net/socket.h"

// HTTP/1.1 messages. Beast parses them, and its headers are included only in http.cpp.
namespace carrel::net {

inline constexpr size_t kLargestHead = size_t{64} << 10U;

using Headers = std::vector<std::pair<std::string, std::string>>;

// The start line and headers of a request or response.
struct Head {
  // `method` and `target` are set only for a request.
  std::string method;
  std::string target;
  // These two are set only for a response.
  int status = 0;
  std::string reason;

  bool is_http_1_1 = true;
  // Names are in lower case.
  Headers headers;
  // The names as they arrived, since some programs depend on their letter case.
  std::vector<std::string> spellings;
  std::optional<uint64_t> content_length;
  bool chunked = false;
  bool keep_alive = false;

  // The value of the first header called `name`; empty if there is none.
  std::string_view header(std::string_view name) const;
  // Whether a comma-separated header called `name` includes `member`, ignoring case and any
  // ";parameters". Give both arguments in lower case.
  bool lists(std::string_view name, std::string_view member) const;
  // Replaces all headers called `name`.
  void set(std::string_view name, std::string value);
};

// Returns `headers` without those in `names`, a space-separated list.
Headers without(Headers headers, std::string_view names);

// Reads one message from a socket.
class HttpReader {
 public:
  enum class Kind : uint8_t { request, response };

  HttpReader(Socket& socket, Kind kind);
  HttpReader(const HttpReader&) = delete;
  HttpReader& operator=(const HttpReader&) = delete;
  ~HttpReader();

  Task<Result<>> read_head();
  const Head& head() const;

  // The next part of the body, valid until the next call. Empty at the end. A body that only the
  // end of the connection would delimit counts as empty.
  Task<Result<std::string_view>> read_body();
  // Forwards the rest of the body to `other`. Only for a body with a Content-Length.
  Task<Result<>> pass_body_to(Socket* other);
  bool finished() const;
  // Complete once the body has been read.
  const Headers& trailers() const;

 private:
  struct Parser;
  template <bool is_request>
  class BeastParser;

  std::unexpected<Error> cut_short(std::string_view part) const;

  Socket& socket_;
  std::unique_ptr<Parser> parser_;
  uint64_t left_ = 0;
};

// The start line, the headers and the empty line. A header with a line break in it is left out.
std::string format_head(std::string_view start_line, const Headers& headers);
std::string status_line(int status);
std::string chunk_heading(uint64_t size);
// Formats one chunk. Empty `bytes` give the final chunk, which ends a body.
std::string format_chunk(std::string_view bytes);

// Returns nullopt if an escape is malformed.
std::optional<std::string> percent_decode(std::string_view text, bool plus_is_space);
std::string percent_encode(std::string_view text);

struct QueryItem {
  std::string name;
  // Absent if no `=` follows the name.
  std::optional<std::string> value;
};
// Splits and decodes NAME=VALUE&NAME=VALUE. Returns nullopt if an escape is malformed.
std::optional<std::vector<QueryItem>> parse_query(std::string_view text);

}  // namespace carrel::net
