#pragma once

#include <random>

#include "../support.h"
#include "model/environment/environment.h"

namespace carrel {

using TextPairs = std::vector<std::pair<std::string, std::string>>;

// Random input that is the same in every run.
class Samples {
 public:
  size_t below(size_t limit) { return random_() % limit; }
  std::string text(const std::vector<std::string>& pieces, size_t most) {
    std::string text;
    for (size_t left = below(most + 1); left > 0; --left) text += pieces[below(pieces.size())];
    return text;
  }

 private:
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): the tests must repeat.
};

// A file as it is, and as editors on Windows save it.
inline std::vector<std::string> saved_forms(const std::string& text) {
  std::string crlf;
  for (const char letter : text) crlf += letter == '\n' ? "\r\n" : std::string(1, letter);
  return {text, crlf, "\xEF\xBB\xBF" + crlf, text.substr(0, text.find_last_not_of('\n') + 1)};
}

inline Result<Environment> environment_with(std::string text) {
  return parse_environment({"/work/env.toml", std::move(text)});
}

}  // namespace carrel
