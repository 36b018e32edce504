#include "model/text/settings_file.h"

#include "lib/base/text.h"
#include "model/policy/presets.h"

namespace carrel {

std::string_view without_quotes(std::string_view text) {
  text = trim(text);
  const bool is_quoted =
      text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0];
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

void read_settings_into(FlatSettings& settings, const std::string& text,
                        std::string_view separators, bool has_long_values) {
  std::string section;
  std::string* last = nullptr;
  for (const std::string_view whole : split(text, '\n')) {
    const std::string_view line = trim(whole.substr(
        0, std::min({whole.find(" #"), whole.find(" ;"), whole.find("\t#"), whole.find("\t;")})));
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    const size_t separator = line.find_first_of(separators);
    const bool is_url = line.substr(0, line.find('/') + 1).ends_with(":/");
    if (line[0] == '[') {
      section = concat(line.substr(1, line.find(']') - 1), ".");
    } else if (has_long_values && last != nullptr &&
               (line[0] == '-' || (whole[0] != line[0] && is_url && separator >= line.find(':')))) {
      *last += concat(" ", line);
    } else if (separator != std::string_view::npos) {
      last = &(settings[concat(section, without_quotes(line.substr(0, separator)))] =
                   without_quotes(line.substr(separator + 1)));
    }
  }
}

NetrcLogin find_netrc_login(const std::string& text,
                            const std::function<bool(std::string_view machine)>& is_wanted) {
  const std::vector<std::string> words = words_of(text);
  NetrcLogin login;
  bool is_its = false;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (words[i] == "machine" || words[i] == "default") {
      if (is_its) break;
      is_its = words[i] == "machine" && is_wanted(words[i + 1]);
    } else if (is_its && (words[i] == "login" || words[i] == "password")) {
      (words[i] == "login" ? login.user : login.password) = without_quotes(words[i + 1]);
      ++i;
    }
  }
  return login;
}

}  // namespace carrel
