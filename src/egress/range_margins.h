#pragma once

#include "lib/net/http.h"

namespace carrel {

// A secret could be read in parts, with Range, that are each too short to be recognised. So the
// host is asked for a margin on both sides of the range, which is cut off after the masking.
class RangeMargins {
 public:
  // Widens the request's range. Several ranges are dropped, and the host then sends the whole.
  RangeMargins(net::Head& request, uint64_t margin);

  // Makes the head that of the range that the client asked for. Returns false if the host's range
  // lacks the margins.
  bool narrow(net::Head& response);
  // Takes the next bytes of the host's body, and returns those that the client gets.
  std::string cut(std::string bytes);
  bool cuts_body() const { return cuts_body_; }
  bool is_complete() const { return !cuts_body_ || left_ == 0; }

 private:
  uint64_t margin_;
  bool has_range_;
  bool is_widened_ = false;
  // As in the header: without `first_`, `last_` is a number of bytes at the end.
  std::optional<uint64_t> first_;
  std::optional<uint64_t> last_;
  bool cuts_body_ = false;
  uint64_t to_skip_ = 0;
  uint64_t left_ = 0;
};

}  // namespace carrel
