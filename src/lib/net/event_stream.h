#pragma once

#include <optional>
#include <string>
#include <vector>
#include "lib/base/result.h"

namespace carrel::net {

// Cuts a text/event-stream into the data of its events.
class EventStreamReader {
 public:
  explicit EventStreamReader(size_t largest_event) : largest_(largest_event) {}

  Result<std::vector<std::string>> feed(std::string_view bytes);
  // What a client needs to resume the stream: the id of the last whole event, and how long to wait.
  const std::string& last_id() const { return last_id_; }
  std::optional<uint64_t> retry_ms() const { return retry_ms_; }

 private:
  size_t largest_;
  std::string line_;
  std::string data_;
  std::string id_;
  std::string last_id_;
  std::optional<uint64_t> retry_ms_;
  bool after_return_ = false;
  bool is_first_line_ = true;
};

}  // namespace carrel::net
