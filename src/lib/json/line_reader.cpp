#include "lib/json/line_reader.h"

#include "lib/base/text.h"

namespace carrel {

void IdFinder::feed(std::string_view bytes) {
  for (const char letter : bytes) take(letter);
}

void IdFinder::take(char letter) {
  constexpr size_t kLongestMember = 256;
  constexpr std::string_view kKey = R"("id":)";
  if (in_string_) {
    in_string_ = escaped_ || letter != '"';
    escaped_ = !escaped_ && letter == '\\';
  } else if (depth_ == 1 && (letter == ',' || letter == '}')) {
    if (member_.starts_with(kKey) && member_.size() < kLongestMember)
      id_ = member_.substr(kKey.size());
    member_.clear();
    return;
  } else if (letter == '{' || letter == '[') {
    ++depth_;
    return;
  } else if ((letter == '}' || letter == ']') && depth_ > 0) {
    --depth_;
  } else if (letter == ' ' || letter == '\t') {
    return;
  } else {
    in_string_ = letter == '"';
  }
  if (depth_ == 1 && member_.size() < kLongestMember) member_ += letter;
}

std::vector<Line> LineReader::feed(std::string_view bytes) {
  std::vector<Line> lines;
  while (!bytes.empty()) {
    const size_t newline = bytes.find('\n');
    const std::string_view piece = bytes.substr(0, newline);
    if (!line_.too_large && line_.text.size() + piece.size() > limit_) {
      line_.too_large = true;
      finder_.feed(std::exchange(line_.text, {}));
    }
    if (line_.too_large) {
      finder_.feed(piece);
    } else {
      line_.text += piece;
    }
    if (newline == std::string_view::npos) break;
    bytes.remove_prefix(newline + 1);
    line_.id = std::exchange(finder_, {}).id();
    // Windows programs start a stream with a byte-order mark.
    line_.text.erase(0, line_.text.size() - without_byte_order_mark(line_.text).size());
    if (line_.too_large || !trim(line_.text).empty()) lines.push_back(std::move(line_));
    line_ = {};
  }
  return lines;
}

}  // namespace carrel
