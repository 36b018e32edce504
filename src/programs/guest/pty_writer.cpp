#include "programs/guest/pty_writer.h"

#include <termios.h>
#include <unistd.h>

#include <cerrno>

namespace carrel::guest {
namespace {

constexpr size_t kLongestLine = 4000;

bool press_control_d(int terminal) { return ::write(terminal, "\x04", 1) == 1 || errno != EAGAIN; }

bool edits_lines(int terminal) {
  termios settings{};
  return ::tcgetattr(terminal, &settings) == 0 && (settings.c_lflag & ICANON) != 0;
}

}  // namespace

ssize_t PtyWriter::type(int terminal, std::string_view bytes) {
  if (line_length_ == kLongestLine) {
    if (edits_lines(terminal) && !press_control_d(terminal)) return 0;
    line_length_ = 0;
  }
  bytes = bytes.substr(0, kLongestLine - line_length_);
  const ssize_t count = ::write(terminal, bytes.data(), bytes.size());
  if (count <= 0) return count;
  bytes = bytes.substr(0, static_cast<size_t>(count));
  // Erase, kill and similar keys shorten the line by an unknown amount, so they reset the count as
  // a newline does. Otherwise Ctrl-D could be sent on an empty line, which would end the input.
  const size_t last = bytes.find_last_of("\n\r\x03\x04\x15\x17\x7F");
  line_length_ =
      last == std::string_view::npos ? line_length_ + bytes.size() : bytes.size() - last - 1;
  return count;
}

bool PtyWriter::finish(int terminal) {
  if (line_length_ > 0 && !press_control_d(terminal)) return false;
  line_length_ = 0;
  return press_control_d(terminal);
}

}  // namespace carrel::guest
