#include "services/builds/words.h"

#include <fnmatch.h>

#include "lib/base/text.h"
#include "model/environment/build_request.h"

namespace carrel::builds {
namespace {

bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

bool is_match(const std::string& pattern, const std::string& text) {
  return ::fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

std::string without_affix(const std::string& value, const std::string& pattern, bool is_prefix,
                          bool is_longest) {
  for (size_t i = 0; i <= value.size(); ++i) {
    const size_t size = is_longest ? value.size() - i : i;
    const size_t rest = value.size() - size;
    if (is_match(pattern, value.substr(is_prefix ? 0 : rest, size)))
      return value.substr(is_prefix ? size : 0, rest);
  }
  return value;
}

std::string replaced(const std::string& value, const std::string& pattern, const std::string& with,
                     bool is_everywhere) {
  std::string result;
  for (size_t start = 0; start < value.size() && result.size() <= kLargestDockerfile;) {
    size_t size = value.size() - start;
    while (size > 0 && !is_match(pattern, value.substr(start, size))) --size;
    result += size > 0 ? with : value.substr(start, 1);
    start += std::max<size_t>(size, 1);
    if (size > 0 && !is_everywhere) return result + value.substr(start);
  }
  return result;
}

class Expander {
 public:
  Expander(std::string_view text, const Variables& variables, char escape, Quotes quotes,
           bool may_edit = true)
      : rest_(text), variables_(variables), escape_(escape), quotes_(quotes), may_edit_(may_edit) {}

  // Reads up to `end`, which it consumes, or with NUL to the end of the text.
  Result<std::string> read_until(char end) {
    constexpr int kDeepest = 32;
    if (++depth_ > kDeepest)
      return malformed("variables are nested too deeply", "use more of them, one after another");
    std::string result;
    while (!rest_.empty() && (end == '\0' || rest_.front() != end)) {
      CARREL_TRY(const std::string piece, read_piece(end == '"'));
      result += piece;
      if (result.size() > kLargestDockerfile)
        return malformed("a value is over the limit of 1 MiB", "put it in a file");
    }
    if (end != '\0' && !take(end)) return unclosed(end);
    --depth_;
    return result;
  }

 private:
  static std::unexpected<Error> unclosed(char end) {
    return malformed(concat("a closing ", std::string(1, end), " is missing"),
                     "add it, or put a backslash before the opening one");
  }

  bool take(char letter) {
    if (!rest_.starts_with(letter)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string take_letter() {
    std::string letter(rest_.substr(0, 1));
    rest_.remove_prefix(letter.size());
    return letter;
  }

  Result<std::string> read_piece(bool is_quoted) {
    const bool is_literal = is_quoted || quotes_ == Quotes::kept;
    if (take('$')) return read_variable();
    if (take(escape_)) {
      const bool escapes = !is_literal || rest_.starts_with('$') || rest_.starts_with(escape_) ||
                           (is_quoted && rest_.starts_with('"'));
      return escapes ? take_letter() : std::string(1, escape_);
    }
    if (!is_literal && take('"')) return read_until('"');
    if (is_literal || !take('\'')) return take_letter();
    const size_t end = rest_.find('\'');
    if (end == std::string_view::npos) return unclosed('\'');
    std::string text(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return text;
  }

  Result<std::string> read_variable() {
    const bool has_braces = take('{');
    const std::string name(rest_.begin(), std::ranges::find_if_not(rest_, is_name_letter));
    rest_.remove_prefix(name.size());
    if (name.empty() && !has_braces) return "$";
    const auto found = variables_.find(name);
    std::string value = found != variables_.end() ? found->second : "";
    copied_ += value.size();
    if (copied_ > 4 * kLargestDockerfile)
      return malformed("the variables in a value are too long", "put them in a file");
    if (!has_braces || (!name.empty() && take('}'))) return value;
    const bool is_unset = take(':') ? value.empty() : found == variables_.end();
    const char modifier = take_letter().c_str()[0];
    if (name.empty() || !std::string_view("-+?#%/").contains(modifier))
      return malformed(concat("${", name, " goes on in a way that a Dockerfile does not have"),
                       "write ${NAME}, or ${NAME:-default}");
    if (std::string_view("#%/").contains(modifier)) return edit(value, modifier);
    CARREL_TRY(const std::string word, read_until('}'));
    if (modifier == '?' && is_unset)
      return malformed(concat(name, ": ", word.empty() ? "it is not set" : printable(word)),
                       concat("give it with --build-arg ", name, "=VALUE"));
    if (modifier == '+') return is_unset ? "" : word;
    return is_unset ? word : value;
  }

  Result<std::string> edit(const std::string& value, char modifier) {
    if (!may_edit_)
      return malformed("a template's variable cannot be edited with # % or /",
                       "do that in a command");
    // Each part of the value is tried against the pattern.
    constexpr size_t kLongestEdited = 1024;
    if (value.size() > kLongestEdited)
      return malformed("a value of over 1,024 bytes cannot be edited with # % or /",
                       "do that in a RUN");
    const bool is_doubled = take(modifier);
    CARREL_TRY(const std::string pattern, read_until(modifier == '/' ? '/' : '}'));
    if (modifier != '/') return without_affix(value, pattern, modifier == '#', is_doubled);
    CARREL_TRY(const std::string with, read_until('}'));
    return replaced(value, pattern, with, is_doubled);
  }

  std::string_view rest_;
  const Variables& variables_;
  char escape_;
  Quotes quotes_;
  bool may_edit_;
  int depth_ = 0;
  size_t copied_ = 0;
};

}  // namespace

std::unexpected<Error> malformed(std::string message, std::string hint) {
  return fail(Code::invalid_request, std::move(message), std::move(hint));
}

std::vector<std::string> split_words(std::string_view text, char escape) {
  std::vector<std::string> words;
  bool is_between = true;
  char quote_mark = '\0';
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (quote_mark == '\0' && (letter == ' ' || letter == '\t')) {
      is_between = true;
      continue;
    }
    if (std::exchange(is_between, false)) words.emplace_back();
    words.back() += letter;
    if (letter == escape && quote_mark != '\'' && i + 1 < text.size()) {
      words.back() += text[++i];
    } else if (letter == quote_mark) {
      quote_mark = '\0';
    } else if (quote_mark == '\0' && (letter == '"' || letter == '\'')) {
      quote_mark = letter;
    }
  }
  return words;
}

Result<std::string> expand(std::string_view word, const Variables& variables, char escape,
                           Quotes quotes) {
  return Expander(word, variables, escape, quotes).read_until('\0');
}

Result<std::string> expand_cheaply(std::string_view word, const Variables& variables) {
  return Expander(word, variables, '\\', Quotes::kept, false).read_until('\0');
}

}  // namespace carrel::builds
