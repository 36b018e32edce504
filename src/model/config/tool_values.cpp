#include "model/config/tool_values.h"

#include <charconv>
#include <cmath>
#include "model/environment/command.h"
#include "model/environment/secret_text.h"

namespace carrel::keys {

namespace {

Result<std::string> as_json(const toml::node& node) {
  if (const auto* text = node.as_string()) return json_string(text->get());
  if (const auto* whole = node.as_integer()) return concat(whole->get());
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  if (const auto* real = node.as_floating_point(); real != nullptr && std::isfinite(real->get())) {
    std::array<char, 32> digits{};
    return std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), real->get()).ptr);
  }
  std::vector<std::string> parts;
  if (const auto* list = node.as_array()) {
    for (const toml::node& item : *list) {
      CARREL_TRY(parts.emplace_back(), as_json(item));
    }
    return concat("[", join(parts, ","), "]");
  }
  if (!node.is_table())
    return invalid("JSON has no dates, times, inf or nan", "put the value in quotes");
  // Members keep their order in the file, so that a model reads the properties in the order that
  // their author chose.
  std::map<toml::source_position, std::string> members;
  for (const auto& [key, value] : *node.as_table()) {
    CARREL_TRY(const std::string inner, as_json(value));
    members[key.source().begin] = concat(json_string(key.str()), ":", inner);
  }
  for (auto& [place, member] : members) parts.push_back(std::move(member));
  return concat("{", join(parts, ","), "}");
}

}  // namespace

Result<std::vector<std::string>> command_of(const toml::node& node) {
  constexpr std::string_view kExample = R"(command = ["node", "server.js"], with each word apart)";
  std::vector<std::string> words;
  if (const auto* word = node.as_string(); word != nullptr && !word->get().contains(' ')) {
    words.push_back(word->get());
  } else {
    CARREL_TRY(words, texts_of(node, kExample));
  }
  if (words.empty() || words.front().empty())
    return invalid("it names no program", concat("for example: ", kExample));
  CARREL_CHECK(check_command({.argv = words}));
  if (std::ranges::any_of(words, [](const auto& word) { return word.contains("${secret:"); })) {
    return invalid("a secret cannot be put on a command line, which other processes can read",
                   R"(pass it in env, with run_in = "host")");
  }
  return words;
}

Result<std::string> schema_of(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (node.is_table()) return as_json(node);
  return invalid("expected a table, or JSON in quotes",
                 R"(for example: input_schema = { type = "object" })");
}

Result<std::chrono::milliseconds> timeout_of(const toml::node& node) {
  CARREL_TRY(const auto timeout, duration_of(node, R"(timeout = "30s")"));
  if (timeout <= std::chrono::days(1)) return timeout;
  return invalid("it is over the limit of 1d", "give a shorter time");
}

Result<Templates> variables_of(const toml::node& node) {
  constexpr std::string_view kExample = R"(env = { LEVEL = "2" })";
  if (!node.is_table()) return invalid("expected a table", concat("for example: ", kExample));
  Templates variables;
  for (const auto& [name, value] : *node.as_table()) {
    CARREL_TRY(std::string text, text_of(value, kExample));
    CARREL_CHECK(check_variable(name.str(), text));
    CARREL_CHECK(check_secret_references(text));
    variables.emplace(name.str(), std::move(text));
  }
  return variables;
}

Result<std::string> header_value_of(const toml::node& node, std::string_view example) {
  CARREL_TRY(std::string value, text_of(node, example));
  if (has_control_character(value))
    return invalid("a header cannot hold a line break or a control character",
                   "write it on one line");
  CARREL_CHECK(check_secret_references(value));
  return value;
}

Result<Templates> headers_of(const toml::node& node) {
  constexpr std::string_view kExample = R"(headers = { Authorization = "Bearer ${secret:tasks}" })";
  if (!node.is_table()) return invalid("expected a table", concat("for example: ", kExample));
  Templates headers;
  for (const auto& [name, value] : *node.as_table()) {
    CARREL_CHECK(check_injected_header(name.str()));
    CARREL_TRY(headers[lower_case(name.str())], header_value_of(value, kExample));
  }
  return headers;
}

bool holds_secret(const Templates& templates) {
  return std::ranges::any_of(templates,
                             [](const auto& each) { return each.second.contains("${secret:"); });
}

}  // namespace carrel::keys
