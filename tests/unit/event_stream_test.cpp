// clang-format off
#include "support.h"
#include <rapidcheck/gtest.h>
// clang-format on

#include "lib/net/event_stream.h"

namespace carrel {
namespace {

// Each event is in brackets.
std::string events_in(std::string_view bytes, size_t cut, size_t largest = 1000) {
  net::EventStreamReader reader(largest);
  std::string all;
  for (size_t at = 0; at < bytes.size(); at += cut) {
    const auto events = reader.feed(bytes.substr(at, cut));
    if (!events) return outcome(events);
    for (const std::string& event : *events) all += concat("[", event, "]");
  }
  return all;
}

TEST(EventStream, GivesTheDataOfWholeEvents) {
  for (const auto& [bytes, want] : std::vector<std::pair<std::string_view, std::string_view>>{
           {"data: a\n\ndata:b\n\n", "[a][b]"},
           {"data: a\r\ndata:  b\r\n\r\n", "[a\n b]"},
           {"data: a\r\rdata: b\r\n\n", "[a][b]"},
           {": alive\n\nid: 1\nevent: message\ndata: a\nretry: 5\n\n", "[a]"},
           {"id: 1\ndata: \n\n", ""},
           {"data: a\n\ndata: unfinished\n", "[a]"},
           {"\xEF\xBB\xBF"
            "data: a\n\n",
            "[a]"}}) {
    for (size_t cut = 1; cut <= bytes.size(); ++cut)
      ASSERT_EQ(events_in(bytes, cut), want) << printable(bytes) << " in pieces of " << cut;
  }
}

TEST(EventStream, LimitsEachEventAndNotTheStream) {
  const std::vector<std::string> lines(50, "data: a");
  for (const size_t cut : {1U, 1000U}) {
    EXPECT_THAT(events_in(join(lines, "\n\n"), cut, 20), testing::EndsWith("[a]"));
    EXPECT_THAT(events_in(join(lines, "\n"), cut, 20), HasSubstr("too_large"));
    EXPECT_THAT(events_in(std::string(21, ':'), cut, 20), HasSubstr("too_large"));
  }
}

RC_GTEST_PROP(Properties, EventsAreTheSameHoweverTheBytesAreCut, (const std::string& choices)) {
  constexpr std::array kPieces{"data:", "data: x", "\n", "\r", "\r\n", "\n\n", ":", "é"};
  std::string bytes;
  for (const char choice : choices)
    bytes += kPieces.at(static_cast<uint8_t>(choice) % kPieces.size());
  RC_ASSERT(events_in(bytes, *rc::gen::inRange<size_t>(1, 20)) == events_in(bytes, bytes.size()));
}

}  // namespace
}  // namespace carrel
