#pragma once

#include <span>
#include <string>

namespace carrel {

// Overwrites each secret that a server sends back, keeping the stream's length.
class EchoFilter {
 public:
  // Returns what can be passed on. An end that may be the start of a secret is held back.
  std::string pass(std::span<const std::string> secrets, std::string_view bytes);

  bool holds_back() const { return !held_.empty(); }
  // For when nothing more comes. If it then does, the rest of that secret is still overwritten.
  std::string release();

 private:
  // As they came, for as far back as a secret could have started.
  std::string seen_;
  std::string held_;
};

}  // namespace carrel
