#include "lib/net/event_stream.h"

#include "lib/base/quantity.h"
#include "lib/base/text.h"

namespace carrel::net {

Result<std::vector<std::string>> EventStreamReader::feed(std::string_view bytes) {
  std::vector<std::string> events;
  while (!bytes.empty()) {
    // A line ends with CR, LF or CRLF, and a CRLF may be split between two calls.
    if (std::exchange(after_return_, false) && bytes.starts_with('\n')) bytes.remove_prefix(1);
    const size_t end = bytes.find_first_of("\r\n");
    line_ += bytes.substr(0, end);
    if (line_.size() + data_.size() > largest_)
      return fail(Code::too_large, concat("an event is over the limit of ", format_size(largest_)));
    if (end == std::string_view::npos) break;
    after_return_ = bytes[end] == '\r';
    bytes.remove_prefix(end + 1);
    if (std::exchange(is_first_line_, false)) line_ = std::string(without_byte_order_mark(line_));
    if (line_.starts_with("data:")) {
      if (!data_.empty()) data_ += '\n';
      data_.append(line_, line_.starts_with("data: ") ? 6 : 5);
    } else if (line_.starts_with("id:")) {
      id_ = trim(line_.substr(3));
    } else if (line_.starts_with("retry:")) {
      retry_ms_ = parse_unsigned(trim(line_.substr(6)));
    } else if (line_.empty()) {
      last_id_ = id_;
      if (!data_.empty()) events.push_back(std::exchange(data_, {}));
    }
    line_.clear();
  }
  return events;
}

}  // namespace carrel::net
