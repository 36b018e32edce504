#pragma once

#include <string>
#include <string_view>
#include <vector>
#include "lib/json/json.h"

namespace carrel {

// Finds the top-level "id" of a message that is malformed or too large to keep, in constant memory.
// Without the id, the error reply would match no request, and the client would wait for its own
// timeout.
class IdFinder {
 public:
  void feed(std::string_view bytes);
  // The value as JSON text; empty if none was seen.
  const std::string& id() const { return id_; }

 private:
  void take(char letter);

  size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  std::string member_;
  std::string id_;
};

// One line from a LineReader.
struct Line {
  std::string text;
  bool too_large = false;
  // The message's id as JSON text. Set only if `too_large`, when `text` is empty.
  std::string id;
};

// Cuts a stream into messages, one to a line.
class LineReader {
 public:
  explicit LineReader(size_t limit = kLargestJson) : limit_(limit) {}

  std::vector<Line> feed(std::string_view bytes);
  // Call this at the end of the stream, to get a last line that has no newline.
  std::vector<Line> finish() { return feed("\n"); }
  // The bytes held of the current, unfinished line.
  size_t pending() const { return line_.text.size(); }
  // Whether the current, unfinished line is already over the limit.
  bool is_overlong() const { return line_.too_large; }

 private:
  size_t limit_;
  Line line_;
  IdFinder finder_;
};

}  // namespace carrel
