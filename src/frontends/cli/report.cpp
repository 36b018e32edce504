#include "frontends/cli/report.h"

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

}  // namespace carrel::frontends
