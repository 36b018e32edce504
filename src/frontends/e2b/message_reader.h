#pragma once

#include <optional>

#include "lib/json/json.h"
#include "lib/net/envelope.h"

namespace carrel::frontends::e2b {

// Reads the JSON messages of a Connect request, in pieces of any size.
class MessageReader {
 public:
  void feed(std::string_view bytes) { envelopes_.feed(bytes); }
  // Returns nullopt until a whole message has arrived.
  Result<std::optional<json::value>> next();
  Result<> finish() const;

  // The size of the message that is still coming, once for each.
  std::optional<size_t> take_announced_size();

 private:
  bool is_announced_ = false;
  net::EnvelopeReader envelopes_;
};

}  // namespace carrel::frontends::e2b
