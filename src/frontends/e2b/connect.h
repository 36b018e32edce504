#pragma once

#include <memory>
#include <optional>
#include <string>
#include "frontends/e2b/message_reader.h"
#include "frontends/http/exchange.h"

namespace carrel::frontends::e2b {

// The Connect protocol's streams, with JSON. Each message follows a flag byte and a 32-bit
// big-endian length, and a response ends with one that has the flag 2. The framing is Carrel's
// own, because Beast has none and E2B's SDKs speak only JSON.

inline constexpr std::string_view kStreamType = "application/connect+json";

std::string envelope(std::string_view json, bool is_last = false);

// Returns the request's next message, or nullopt at the end of the body.
Task<Result<std::optional<json::value>>> next_message(http::Exchange* exchange,
                                                      MessageReader* reader, bool patient);

// The timeout and keepalive interval that the request's headers set for a stream.
struct Pace {
  std::optional<std::chrono::milliseconds> timeout;
  std::chrono::seconds keepalive{90};
};
Result<Pace> pace_of(const net::Head& head);

class ResponseStream {
 public:
  // `changed` is notified when there may be something to send.
  ResponseStream(http::Exchange& exchange, Pace pace, std::shared_ptr<Event> changed);

  Task<Result<>> send(std::string envelopes);
  // Sends `envelopes`, followed by the final message that reports success.
  Task<Result<>> end(std::string envelopes);
  // Waits for a change, or sends `keepalive` if one is due and the stream has begun. Fails once the
  // timeout has passed.
  Task<Result<>> wait(std::string_view keepalive);

 private:
  Result<> check() const;

  http::Exchange& exchange_;
  Pace pace_;
  std::shared_ptr<Event> changed_;
  Clock::time_point began_ = Clock::now();
  Clock::time_point last_sent_ = began_;
};

}  // namespace carrel::frontends::e2b
