#include "protocol/session.h"

#include "lib/base/version.h"
#include "protocol/codec.h"
#include "support.h"

namespace carrel::wire {
namespace {

std::string frame(Kind kind, uint32_t channel, Stream stream, const std::string& payload = {}) {
  return encode(Header{static_cast<uint32_t>(payload.size()), channel, kind, stream}) + payload;
}

std::string hello(uint32_t protocol = kProtocolVersion, std::string_view version = kVersion) {
  return frame(Kind::hello, 0, Stream::in, encode(Hello{"carrel", protocol, std::string(version)}));
}

// What a caller with channel 1 open makes of these bytes.
std::string verdict(const std::string& bytes) {
  Session caller(Role::caller);
  caller.open("request");
  caller.feed(bytes);
  for (;;) {
    const auto next = caller.next();
    if (!next || !*next) return outcome(next);
  }
}

TEST(Session, TheGreetingNeverChanges) {
  EXPECT_EQ(
      printable(hello(1, "9")),
      R"(\x13\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x06\x00\x00\x00carrel\x01\x00\x00\x00\x01\x00\x00\x009)");
}

TEST(Session, NamesBothVersionsWhenTheyDiffer) {
  EXPECT_THAT(verdict(hello(kProtocolVersion, "9.9.9")),
              HasSubstr("version_mismatch: version 9.9.9"));
  EXPECT_THAT(verdict(hello(77)), HasSubstr("(protocol 77)"));
}

TEST(Session, RefusesEveryFrameThatBreaksARule) {
  const std::string chunk = frame(Kind::data, 1, Stream::out, std::string(kLargestData, 'x'));
  const std::string window = join(std::vector(kWindow / kLargestData, chunk), "");
  ASSERT_EQ(verdict(hello() + window), "ok");
  const std::vector<std::pair<std::string, std::string>> rows{
      {hello(), "greeting out of turn"},
      {"Welcome to Debian GNU/Linux\n", "malformed"},
      {encode(Header{UINT32_MAX, 1, Kind::data, Stream::out}), "oversized"},
      {frame(Kind::open, 2, Stream::in, "x"), "forbidden"},
      {frame(Kind::ping, 0, Stream::in), "forbidden"},
      {frame(Kind::data, 2, Stream::out, "x"), "never opened"},
      {frame(Kind::data, 1, Stream::in, "x"), "closed stream"},
      {frame(Kind::data, 1, Stream::out), "wrong length"},
      {frame(Kind::eof, 1, Stream::out) + frame(Kind::eof, 1, Stream::out), "closed stream"},
      {frame(Kind::tell, 1, Stream::err) + frame(Kind::tell, 1, Stream::err), "second request"},
      {frame(Kind::credit, 1, Stream::in, encode(1U)), "never got"},
      {frame(Kind::result, 1, Stream::in) + chunk, "after its reply"},
      {frame(Kind::handoff, 1, Stream::out), "descriptor out of place"},
      {encode(Header{0, 1, Kind::handoff, Stream::out, true}), "without its descriptor"},
      {window + frame(Kind::data, 1, Stream::out, "x"), "window"},
  };
  for (const auto& [bytes, want] : rows) EXPECT_THAT(verdict(hello() + bytes), HasSubstr(want));
  EXPECT_THAT(verdict(chunk), HasSubstr("greeting out of turn"));
}

TEST(Session, AFullStreamHoldsUpNoOther) {
  Session caller(Role::caller);
  const uint32_t stalled = caller.open("a");
  const uint32_t other = caller.open("b");
  caller.send_data(stalled, Stream::in, std::string(kWindow, 'x'));
  EXPECT_EQ(caller.room(stalled, Stream::in), 0U);
  EXPECT_EQ(caller.room(other, Stream::in), kWindow);
  caller.feed(hello() + frame(Kind::credit, stalled, Stream::in, encode(100U)));
  must(caller.next());
  EXPECT_EQ(caller.room(stalled, Stream::in), 100U);
}

TEST(Session, DropsFramesThatCrossedOurClose) {
  Session caller(Role::caller);
  caller.close(caller.open("a"));
  caller.feed(hello() + frame(Kind::data, 1, Stream::out, "late"));
  EXPECT_FALSE(must(caller.next()).has_value());
}

}  // namespace
}  // namespace carrel::wire
