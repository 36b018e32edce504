#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"
#include "lib/base/text.h"

// Each target gives one parser any bytes at all, and checks what must hold whatever they are.
namespace carrel::fuzz {

struct Target {
  std::string_view name;
  void (*check)(std::string_view input);
  // Good input to start from, and all that the fuzzer has ever found. The unit tests run them too.
  std::vector<std::string> (*seeds)();
};

std::span<const Target> stream_targets();
std::span<const Target> text_targets();
std::span<const Target> network_targets();

inline std::vector<Target> all_targets() {
  std::vector<Target> all(stream_targets().begin(), stream_targets().end());
  all.insert(all.end(), text_targets().begin(), text_targets().end());
  all.insert(all.end(), network_targets().begin(), network_targets().end());
  return all;
}

inline void require(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(rule);
}

// A refusal is shown on terminals and put into JSON, whatever it quotes.
template <class T>
bool is_accepted(const Result<T>& result) {
  if (result) return true;
  const std::string& message = result.error().message;
  require(!message.empty() && is_utf8(message) && !has_control_character(message),
          "an error is one line of text");
  return false;
}

}  // namespace carrel::fuzz
