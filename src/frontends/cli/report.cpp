#include "frontends/cli/report.h"

#include "lib/base/text.h"

namespace carrel::frontends {
namespace {

Reply print(const Caller* caller, std::string text, wire::Finish finish) {
  co_await caller->client->write(wire::Stream::out, text);
  co_return finish;
}

// JSON allows the C1 controls as they are, but a terminal may obey them.
std::string json_line(const json::value& value) {
  std::string text = json_text(value);
  std::string line;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_control =
        text[at] == '\xc2' && has_control_character(std::string_view(text).substr(at, 2));
    is_control ? line += "\\u00" + to_hex(text.substr(++at, 1)) : line += text[at];
  }
  return line + "\n";
}

}  // namespace

Reply report(const Caller* caller, const json::value& value, const Table& table,
             wire::Finish finish) {
  return print(caller, caller->json ? json_line(value) : format_table(table), std::move(finish));
}

Reply report_word(const Caller* caller, const json::value& value, std::string word) {
  return report(caller, value, one_word(word));
}

}  // namespace carrel::frontends
