#include "model/text/text_edit.h"

#include <cstring>

#include "lib/base/quantity.h"
#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// memmem takes linear time; string_view::find is quadratic on repetitive text.
size_t find_from(std::string_view content, std::string_view text, size_t from) {
  const void* found =
      ::memmem(content.data() + from, content.size() - from, text.data(), text.size());
  return found == nullptr ? kNowhere : static_cast<const char*>(found) - content.data();
}

bool ends_every_line_with_crlf(std::string_view content) {
  bool any = false;
  for (size_t at = content.find('\n'); at != kNowhere; at = content.find('\n', at + 1)) {
    if (at == 0 || content[at - 1] != '\r') return false;
    any = true;
  }
  return any;
}

std::string with_crlf(std::string_view text) {
  std::string out;
  for (const char letter : text) {
    if (letter == '\n' && !out.ends_with('\r')) out += '\r';
    out += letter;
  }
  return out;
}

}  // namespace

Result<> check_old_text(std::string_view old_text) {
  if (!old_text.empty()) return {};
  return fail(Code::invalid_request, "old_text is empty",
              "give the text to replace, or use write_file to replace the whole file");
}

Result<Edited> replace_text(std::string_view content, std::string old_text, std::string new_text,
                            bool replace_all, size_t largest_result) {
  CARREL_CHECK(check_old_text(old_text));
  // A caller who writes \r means the exact bytes, perhaps to change the line ends.
  if ((old_text + new_text).find('\r') == kNowhere && ends_every_line_with_crlf(content)) {
    old_text = with_crlf(old_text);
    new_text = with_crlf(new_text);
  }
  const bool has_only_lf = (old_text + new_text).find('\r') == kNowhere;
  if (has_only_lf && find_from(content, old_text, 0) == kNowhere &&
      find_from(content, with_crlf(old_text), 0) != kNowhere) {
    old_text = with_crlf(old_text);
    new_text = with_crlf(new_text);
  }
  const size_t first = find_from(content, old_text, 0);
  if (first == kNowhere && find_from(with_crlf(content), with_crlf(old_text), 0) != kNowhere) {
    return fail(
        Code::invalid_request,
        "old_text matches only if line ends are ignored, so the file is unchanged",
        R"(those lines end in a mix of CRLF and LF; write \r\n where the file has it, or edit one line at a time)");
  }
  if (first == kNowhere) {
    return fail(Code::invalid_request, "old_text was not found, so the file is unchanged",
                "read the file and copy the text exactly, with its indentation");
  }
  Edited edited;
  size_t copied = 0;
  for (size_t at = first; at != kNowhere; at = find_from(content, old_text, copied)) {
    edited.content.append(content, copied, at - copied).append(new_text);
    copied = at + old_text.size();
    ++edited.replacements;
    if (edited.content.size() + (content.size() - copied) > largest_result) {
      return fail(
          Code::too_large,
          concat("the edited file would be over the limit of ", format_size(largest_result)),
          "use bash, with sed or a script");
    }
  }
  // The count above misses a second match that overlaps the first, as "aa" does in "aaa".
  if (!replace_all && find_from(content, old_text, first + 1) != kNowhere) {
    return fail(Code::invalid_request,
                concat("old_text matches ", std::max<size_t>(edited.replacements, 2),
                       " times, so the file is unchanged"),
                "include more of the surrounding text, or set replace_all");
  }
  edited.content.append(content, copied);
  return edited;
}

void LineWindow::feed(std::string_view bytes) {
  while (!bytes.empty() && !has_more_) {
    if (line_ >= first_ && line_ - first_ >= count_) {
      has_more_ = true;
      return;
    }
    const size_t newline = bytes.find('\n');
    const std::string_view piece = bytes.substr(0, newline == kNowhere ? newline : newline + 1);
    bytes.remove_prefix(piece.size());
    if (line_ >= first_) text_ += piece;
    if (text_.size() > byte_limit_) {
      has_more_ = true;
      cut_within_line_ = line_ == first_;
      text_.resize(cut_within_line_ ? character_boundary(text_, byte_limit_)
                                    : text_.rfind('\n', byte_limit_ - 1) + 1);
      return;
    }
    within_line_ = newline == kNowhere;
    if (!within_line_) ++line_;
  }
}

}  // namespace carrel
