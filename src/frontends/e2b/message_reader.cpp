#include "frontends/e2b/message_reader.h"

#include "lib/base/quantity.h"
#include "lib/base/text.h"

namespace carrel::frontends::e2b {

Result<std::optional<json::value>> MessageReader::next() {
  const auto head = envelopes_.head();
  if (!head) return std::nullopt;
  if (head->flags != 0) {
    return fail(Code::invalid_request, "a message is compressed, or has no envelope",
                "put a zero byte and its 32-bit big-endian length before each");
  }
  if (head->size > net::kLargestEnvelope) {
    return fail(Code::too_large,
                concat("a message is over the limit of ", format_size(net::kLargestEnvelope)),
                "send input in smaller pieces, and large content as a file");
  }
  const std::optional<std::string_view> text = envelopes_.take();
  if (!text) return std::nullopt;
  is_announced_ = false;
  CARREL_TRY(json::value message, parse_json(*text, "a message"));
  return std::optional<json::value>(std::in_place, std::move(message));
}

std::optional<size_t> MessageReader::take_announced_size() {
  const auto head = envelopes_.head();
  if (!head || std::exchange(is_announced_, true)) return std::nullopt;
  return head->size;
}

Result<> MessageReader::finish() const {
  if (envelopes_.is_empty()) return {};
  return fail(Code::invalid_request, "the last message was cut short",
              "nothing was done with it; send it whole");
}

}  // namespace carrel::frontends::e2b
