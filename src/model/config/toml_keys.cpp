#include "model/config/toml_keys.h"

#include <ranges>

#include "lib/base/quantity.h"
#include "model/environment/secret_text.h"

namespace carrel::keys {
namespace {

constexpr size_t kLongestList = 4096;
constexpr size_t kMostKeyDots = 4096;

// The parser recurses once for each part of a dotted key and sets no limit of its own, so a file
// could overflow the daemon's stack. This function counts the dots outside strings and comments,
// and returns the line on which they exceed the limit.
std::optional<size_t> line_of_excess_dot(std::string_view text) {
  std::string_view closer;
  size_t dots = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    if (closer.starts_with('"') && rest[0] == '\\') {
      ++at;
    } else if (!closer.empty()) {
      if (!rest.starts_with(closer)) continue;
      // A multi-line string may end with more quotes than the three that close it.
      if (closer.size() == 3) at += std::min(rest.find_first_not_of(closer[0]), rest.size()) - 1;
      closer = {};
    } else if (rest[0] == '#') {
      closer = "\n";
    } else if (rest[0] == '"' || rest[0] == '\'') {
      closer = rest.substr(0, rest.starts_with(std::string(3, rest[0])) ? 3 : 1);
      at += closer.size() - 1;
    } else if (rest[0] == '.' && ++dots > kMostKeyDots) {
      return 1 + std::ranges::count(text.substr(0, at), '\n');
    }
  }
  return std::nullopt;
}

struct ParserGaveUp {};

std::optional<toml::parse_result> try_parsing(std::string_view text) try {
  return toml::parse(text);
} catch (const ParserGaveUp&) {
  return std::nullopt;
}

// The parser does not say where it gave up, so this function searches for the shortest prefix of
// the text on which it gives up.
size_t line_given_up_at(std::string_view text) {
  const auto sizes = std::views::iota(size_t{0}, text.size());
  const auto size = std::ranges::partition_point(sizes, [&](size_t each) {
    return try_parsing(text.substr(0, std::min(text.find('\n', each), text.size()) + 1))
        .has_value();
  });
  return 1 + std::ranges::count(text.substr(0, *size), '\n');
}

}  // namespace

void give_up_parsing() { throw ParserGaveUp(); }

std::unexpected<Error> invalid(std::string message, std::string hint) {
  return fail(Code::invalid_environment, std::move(message), std::move(hint));
}

Result<std::string> text_of(const toml::node& node, std::string_view example) {
  if (const auto* text = node.as_string()) return text->get();
  return invalid("expected text in quotes", concat("for example: ", example));
}

Result<std::chrono::milliseconds> duration_of(const toml::node& node, std::string_view example) {
  CARREL_TRY(const std::string text, text_of(node, example));
  // A unit is required: a user who writes "7" may mean days, and would lose their files in seconds.
  if (trim(text).find_first_not_of("0123456789.") == std::string_view::npos) {
    return invalid(concat(quote(text), " has no unit"),
                   "add one of ms, s, m, h or d, as in 15m or 7d");
  }
  if (text.contains('M') && !lower_case(text).contains("ms") && !lower_case(text).contains("min")) {
    return invalid(concat(quote(text), " could mean minutes or months"),
                   "write m for minutes, or use days, as in 210d");
  }
  return parse_duration(text);
}

Result<std::vector<std::string>> texts_of(const toml::node& node, std::string_view example) {
  const auto* list = node.as_array();
  if (list == nullptr) return invalid("expected a list", concat("for example: ", example));
  if (list->size() > kLongestList)
    return fail(Code::too_large, concat("the list is over the limit of ", kLongestList, " entries"),
                "use patterns, or fewer entries");
  std::vector<std::string> texts;
  for (const toml::node& item : *list) {
    CARREL_TRY(texts.emplace_back(), text_of(item, example));
  }
  return texts;
}

Result<bool> flag_of(const toml::node& node, std::string_view example) {
  if (const auto* flag = node.as_boolean()) return flag->get();
  return invalid("expected true or false, without quotes", concat("for example: ", example));
}

Result<std::string> key_of(const toml::node& node, std::string_view example) {
  CARREL_TRY(std::string key, text_of(node, example));
  if (has_control_character(key))
    return invalid("a key cannot hold a line break or a control character", "write it on one line");
  if (key.starts_with('$') && !key.starts_with("${"))
    return invalid("no variable is expanded here",
                   R"(store the key with `carrel secret set NAME`, and write "${secret:NAME}")");
  CARREL_CHECK(check_secret_references(key));
  return key;
}

Result<> require_keys(const toml::node& table, std::string_view names, std::string_view example) {
  for (const std::string_view name : split(names, ' ')) {
    if (!table.as_table()->contains(name))
      return invalid(concat("the entry has no ", quote(name)), concat("for example: ", example));
  }
  return {};
}

std::optional<std::string_view> meant_key(std::string_view table, std::string_view unknown,
                                          std::span<const std::string_view> keys) {
  constexpr auto kSynonyms = std::to_array<std::array<std::string_view, 2>>({
      {"apikey", "key"},
      {"baseurl", "url"},
      {"checkretry", "check_retries"},
      {"checkretries", "check_retries"},
      {"retries", "check_retries"},
      {"timeout", "time"},
      {"maxtokens", "tokens"},
  });
  std::string word = lower_case(unknown);
  std::erase_if(word, [](char letter) { return letter == '_' || letter == '-'; });
  std::string_view meant = word == table ? "name" : "";
  for (const auto& [synonym, key] : kSynonyms) {
    if (word == synonym) meant = key;
  }
  return std::ranges::count(keys, meant) > 0 ? std::optional(meant) : std::nullopt;
}

std::string dotted(std::string_view table, std::string_view name) {
  return table.empty() ? std::string(name) : concat(table, ".", name);
}

std::unexpected<Error> at_line(std::string_view path, size_t line, Error error) {
  if (error.code == Code::invalid_request) error.code = Code::invalid_environment;
  if (!path.empty()) error.message = concat(printable(path), ":", line, ": ", error.message);
  return std::unexpected(std::move(error));
}

Result<toml::table> parse_toml(std::string_view path, std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return at_line(
        path, 1,
        {Code::invalid_environment, "the file is UTF-16", "save it as UTF-8, which TOML needs"});
  }
  if (const auto line = line_of_excess_dot(text)) {
    return at_line(path, *line,
                   {Code::too_large, concat("the keys have over ", kMostKeyDots, " dots in all"),
                    "check that it is the right file"});
  }
  std::optional<toml::parse_result> parsed = try_parsing(text);
  if (parsed && *parsed) return std::move(*parsed).table();
  return at_line(path, parsed ? parsed->error().source().begin.line : line_given_up_at(text),
                 {Code::invalid_environment,
                  parsed ? printable(parsed->error().description()) : "this line is malformed",
                  is_utf8(text) ? R"(the file must be TOML: key = "value", with straight quotes)"
                                : "save the file as UTF-8, which TOML needs"});
}

}  // namespace carrel::keys
