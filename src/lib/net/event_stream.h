#pragma once

#include <string>
#include <vector>
#include "lib/base/result.h"

namespace carrel::net {

// Cuts a text/event-stream into the data of its events.
class EventStreamReader {
 public:
  explicit EventStreamReader(size_t largest_event) : largest_(largest_event) {}

  Result<std::vector<std::string>> feed(std::string_view bytes);

 private:
  size_t largest_;
  std::string line_;
  std::string data_;
  bool after_return_ = false;
  bool is_first_line_ = true;
};

}  // namespace carrel::net
