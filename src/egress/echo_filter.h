#pragma once

#include <span>
#include <string>

namespace carrel {

// Overwrites each secret that a server sends back, keeping the stream's length.
class EchoFilter {
 public:
  // Returns the bytes that can be passed on. A tail that may be the start of a secret is held back.
  std::string pass(std::span<const std::string> secrets, std::string_view bytes);

  bool holds_back() const { return !held_.empty(); }
  // Returns the held bytes, for when no more input comes. If more does come, the rest of that
  // secret is still overwritten.
  std::string release();

 private:
  // The latest bytes, unmasked, as far back as a secret could have started.
  std::string seen_;
  std::string held_;
};

}  // namespace carrel
