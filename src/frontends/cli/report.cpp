#include "frontends/cli/report.h"

#include <algorithm>

#include "lib/base/text.h"

namespace carrel::frontends {
namespace {

Reply print(const Caller* caller, std::string text, wire::Finish finish) {
  co_await caller->client->write(wire::Stream::out, text);
  co_return finish;
}

}  // namespace

Reply report(const Caller* caller, const json::value& value, const Table& table,
             wire::Finish finish) {
  return print(caller, caller->json ? json_text(value) + "\n" : format_table(table),
               std::move(finish));
}

Reply report_word(const Caller* caller, const json::value& value, std::string word) {
  return report(caller, value, one_word(word));
}

Reply report_removed(const Caller* caller, const std::vector<std::string>& names) {
  json::object removed;
  removed["removed"] = array_of(names);
  return report(caller, removed);
}

}  // namespace carrel::frontends
