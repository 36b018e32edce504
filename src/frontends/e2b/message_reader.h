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

 private:
  net::EnvelopeReader envelopes_;
};

}  // namespace carrel::frontends::e2b
