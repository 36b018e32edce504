// clang-format off
#include "support.h"
#include <rapidcheck/gtest.h>
// clang-format on

#include "lib/base/quantity.h"
#include "model/environment/tool_settings.h"
#include "protocol/codec.h"
#include "protocol/guest_calls.h"
#include "protocol/session.h"

namespace carrel::wire {
namespace {

RC_GTEST_PROP(Properties, RepairedTextIsValidAndValidTextIsUntouched, (const std::string& bytes)) {
  const std::string text = to_utf8(bytes);
  RC_ASSERT(is_utf8(text));
  RC_ASSERT((text == bytes) == is_utf8(bytes));
  RC_ASSERT(!has_control_character(printable(bytes)));
}

RC_GTEST_PROP(Properties, SizesAndDurationsReadBackAsTheyWereShown, (uint32_t number)) {
  RC_ASSERT(must(parse_size(format_size(uint64_t{number} * 512))) == uint64_t{number} * 512);
  const std::chrono::milliseconds length(uint64_t{number} + 1);
  RC_ASSERT(must(parse_duration(format_duration(length))).count() == length.count());
}

RC_GTEST_PROP(Properties, AMessageDecodesWholeOrNotAtAll,
              (const std::vector<std::string>& argv, uint64_t limit)) {
  const std::string bytes = encode(GuestCall(Execute{{.argv = argv, .timeout_ms = limit}}));
  const Command command = std::get<Execute>(must(decode<GuestCall>(bytes))).command;
  RC_ASSERT(command.argv == argv);
  RC_ASSERT(command.timeout_ms == limit);
  RC_ASSERT(!decode<GuestCall>(bytes.substr(0, *rc::gen::inRange<size_t>(0, bytes.size()))));
  RC_ASSERT(!decode<GuestCall>(bytes + "x"));
}

RC_GTEST_PROP(Properties, AnOfferedNameSuitsAModelAndKeepsItsKey, (const std::string& name)) {
  const std::string key(*rc::gen::inRange<size_t>(1, kLongestToolKey + 1), 'k');
  const std::string offered = offered_name(key, name);
  RC_ASSERT(testing::Value(offered, testing::MatchesRegex("[A-Za-z0-9_-]{1,48}")));
  RC_ASSERT(!offered.contains('\0'));
  RC_ASSERT(offered.starts_with(key + "_"));
  RC_ASSERT(offered_name(key, offered.substr(key.size() + 1)) == offered);
}

RC_GTEST_PROP(Properties, AGlobReachesTheKeyOfEveryToolThatItMatches,
              (const std::string& choices)) {
  constexpr std::array kPieces{"a", "b", "_", "*", "?", "[ab]", "\\a", "ab_"};
  std::array<std::string, 1> glob;
  for (const char choice : choices.substr(0, 4))
    glob[0] += kPieces.at(static_cast<uint8_t>(choice) % kPieces.size());
  for (const char* key : {"a", "ab", "a_b"}) {
    for (const char* name : {"a", "b", "ab"})
      RC_ASSERT(reaches_key(glob[0], key) || !matches_any(glob, offered_name(key, name)));
  }
}

void move_bytes(Session& from, Session& to, size_t most) {
  const std::string_view bytes = from.output().bytes.substr(0, most);
  if (bytes.empty()) return;
  to.feed(bytes);
  from.wrote(bytes.size());
}

RC_GTEST_PROP(Properties, StreamsArriveExactlyHoweverTheBytesAreCut, ()) {
  Session caller(Role::caller);
  Session callee(Role::callee);
  const size_t cut = *rc::gen::inRange<size_t>(1, 200'000);
  const size_t length = *rc::gen::inRange<size_t>(0, std::min(3 * kWindow, cut * 500));
  std::map<uint32_t, std::string> sent;
  std::map<uint32_t, std::string> received;
  for (const char* mark : {"abcdefg", "0123456789A"}) {
    std::string& content = sent[caller.open("request")];
    while (content.size() < length) content += mark;
  }
  std::map<uint32_t, size_t> offsets;
  do {
    move_bytes(callee, caller, cut);
    while (must(caller.next())) {
    }
    for (const auto& [channel, content] : sent) {
      const auto piece =
          std::string_view(content).substr(offsets[channel], caller.room(channel, Stream::in));
      caller.send_data(channel, Stream::in, piece);
      offsets[channel] += piece.size();
    }
    move_bytes(caller, callee, cut);
    while (const auto frame = must(callee.next())) {
      const bool is_data = frame->kind == Kind::data;
      received[frame->channel] += is_data ? frame->payload : "";
      if (is_data) callee.consumed(frame->channel, Stream::in, frame->payload.size());
    }
  } while (caller.backlog() + callee.backlog() > 0);
  const bool same = sent == received;
  RC_ASSERT(same);
}

}  // namespace
}  // namespace carrel::wire
