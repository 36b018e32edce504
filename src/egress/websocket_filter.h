#pragma once

#include "egress/echo_filter.h"
#include "lib/base/result.h"

namespace carrel {

// Overwrites secrets in a server's WebSocket messages, across their frames. No extension may have
// been agreed on.
class WebSocketFilter {
 public:
  explicit WebSocketFilter(const std::shared_ptr<const Echoes>& echoes)
      : echoes_(echoes), message_(echoes) {}

  // Returns the frames that can be passed on. A large frame becomes several.
  Result<std::string> pass(std::string_view bytes);

 private:
  // False if the input does not yet hold a whole header.
  Result<bool> take_header(std::string_view& input);
  std::string frame_for(std::string_view payload);

  std::shared_ptr<const Echoes> echoes_;
  EchoFilter message_;
  std::string input_;
  // Of the frame that is being read.
  bool is_in_frame_ = false;
  bool is_final_ = false;
  uint8_t opcode_ = 0;
  uint64_t left_ = 0;
};

}  // namespace carrel
