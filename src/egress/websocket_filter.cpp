#include "egress/websocket_filter.h"

#include "lib/base/byte_reader.h"
#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr size_t kLargestWholeFrame = size_t{256} << 10U;
constexpr uint64_t kFinalBit = 0x80;
constexpr uint64_t kControlBit = 0x08;
constexpr uint64_t kLargestShortLength = 125;

std::string websocket_frame(bool is_final, uint8_t opcode, std::string_view payload) {
  const size_t size = payload.size();
  return concat(big_endian((is_final ? kFinalBit : 0) | opcode, 1),
                size <= kLargestShortLength ? big_endian(size, 1)
                : size <= UINT16_MAX        ? big_endian(126, 1) + big_endian(size, 2)
                                            : big_endian(127, 1) + big_endian(size, 8),
                payload);
}

}  // namespace

Result<bool> WebSocketFilter::take_header(std::string_view& input) {
  ByteReader reader(input);
  const uint64_t first = reader.number(1);
  const uint64_t second = reader.number(1);
  const uint64_t size = second == 126   ? reader.number(2)
                        : second == 127 ? reader.number(8)
                                        : second;
  if (!reader.is_whole()) return false;
  is_final_ = (first & kFinalBit) != 0;
  opcode_ = first & 0x0FU;
  // The reserved bits mean compression, and the second byte's top bit a mask. Either would hide an
  // echo.
  if ((first & 0x70U) != 0 || second > 127 ||
      ((opcode_ & kControlBit) != 0 && (!is_final_ || size > kLargestShortLength)))
    return fail(Code::protocol_error, "the host sent a WebSocket frame that cannot be read");
  input = reader.rest();
  left_ = size;
  is_in_frame_ = true;
  return true;
}

std::string WebSocketFilter::frame_for(std::string_view payload) {
  left_ -= payload.size();
  is_in_frame_ = left_ > 0;
  if ((opcode_ & kControlBit) != 0)
    return websocket_frame(true, opcode_, echoes_->overwritten(std::string(payload)));
  const bool ends_message = is_final_ && left_ == 0;
  std::string shown = message_.pass(payload);
  if (ends_message) shown += message_.release();
  // Zero marks a frame that goes on with its message.
  return websocket_frame(ends_message, std::exchange(opcode_, 0), shown);
}

Result<std::string> WebSocketFilter::pass(std::string_view bytes) {
  std::string_view input = input_.append(bytes);
  std::string output;
  for (;;) {
    if (!is_in_frame_) {
      CARREL_TRY(const bool has_header, take_header(input));
      if (!has_header) break;
    }
    const size_t size = std::min<uint64_t>(left_, kLargestWholeFrame);
    if (input.size() < size) break;
    output += frame_for(input.substr(0, size));
    input.remove_prefix(size);
  }
  input_.erase(0, input_.size() - input.size());
  return output;
}

}  // namespace carrel
