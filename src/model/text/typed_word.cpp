#include "model/text/typed_word.h"

#include "lib/base/text.h"

namespace carrel {

std::string typed_word(std::string_view text) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._/@+-:";
  if (!text.empty() && text.find_first_not_of(kPlain) == std::string_view::npos)
    return std::string(text);
  if (is_utf8(text) && !has_control_character(text)) return shell_word(text);
  std::string escaped;
  for (const char byte : text)
    escaped += kPlain.contains(byte) ? std::string(1, byte) : "\\x" + to_hex({&byte, 1});
  return concat("$'", escaped, "'");
}

std::string typed_path(std::string_view path) {
  return typed_word(concat(path.starts_with('-') ? "./" : "", path));
}

}  // namespace carrel
