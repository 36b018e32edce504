#include "../../fuzz/messages.h"
#include "egress/websocket_filter.h"
#include "lib/crypto/crypto.h"
#include "samples.h"

namespace carrel::fuzz {
namespace {

constexpr auto kKey = "sk-9fK2mQ7xT4bW";
constexpr auto kKeyMasked = "***************";

std::shared_ptr<const Echoes> echoes_of(std::string secret) {
  return std::make_shared<Echoes>(std::array{std::move(secret)});
}

TEST(EchoedForms, AreThoseOfCommonEncoders) {
  for (const auto& [secret, form] :
       TextPairs{{"ab/cd+ef=", "ab\\/cd+ef="},
                 {"ab/cd+ef=", "ab%2Fcd%2Bef%3D"},
                 {"ab/cd+ef=", "ab%2fcd%2bef%3d"},
                 {"ab/cd+ef=", "ab/cd%2Bef%3D"},
                 {"ab\"c\\def", "ab\\\"c\\\\def"},
                 {"a<b>c&def", "a\\u003cb\\u003ec\\u0026def"},
                 {"ab/cd+ef=", "ab/cd\\u002Bef="},
                 {"ab\"c\\d-e", "ab\\u0022c\\u005cd\\u002de"},
                 {"jklmno", "\\u006A\\u006B\\u006C\\u006D\\u006E\\u006F"},
                 {"gr\u00FCn\u20AC\U0001F511", "gr\\u00fcn\\u20ac\\ud83d\\udd11"},
                 {"p@ss!w(o)rd", "p%40ss!w(o)rd"},
                 {"two words!", "two+words%21"},
                 {"a<b>c&d\"e", "a&lt;b&gt;c&amp;d\"e"},
                 {"a<b>c&d\"e'f", "a&lt;b&gt;c&amp;d&quot;e&#x27;f"},
                 {"a<b>c&d\"e'f", "a&lt;b&gt;c&amp;d&quot;e&#39;f"},
                 {"a<b>c&d\"e'f", "a&lt;b&gt;c&amp;d&#34;e&#39;f"},
                 {"jklmno", "6a6b6c6d6e6f"},
                 {"jklmno", "6A6B6C6D6E6F"},
                 {"jklmno", std::string("j\0k\0l\0m\0n\0o", 11)},
                 {"ab?cd>", "YWI/Y2Q+"},
                 {"ab?cd>", "YWI_Y2Q-"}})
    EXPECT_EQ(echoes_of(secret)->overwritten("(" + form + ")"),
              "(" + std::string(form.size(), '*') + ")");
}

TEST(EchoedForms, AreFoundAnywhereInLongerBase64) {
  for (size_t before = 0; before < 70; ++before) {
    const std::string text = to_base64(std::string(before, 'x') + kKey + "\r\n");
    EXPECT_THAT(echoes_of(kKey)->overwritten(text), HasSubstr(std::string(19, '*'))) << before;
  }
}

TEST(EchoedStreams, LoseASecretThatIsEncodedInLines) {
  for (const std::string& secret :
       {std::string(kKey), concat(kKey, to_hex(to_hex(to_hex(kKey))))}) {
    for (const auto& [width, line_break] :
         {std::pair<size_t, std::string>{76, "\r\n"}, {64, "\n"}, {64, "\n    "}, {60, "\\n"}}) {
      for (size_t before = 0; before < 60; ++before) {
        const std::string plain = std::string(before, 'x') + secret + "yyy";
        const bool is_hex = before % 4 == 0;
        const std::string digits = is_hex ? to_hex(plain) : to_base64(plain);
        std::string lines;
        for (size_t at = 0; at < digits.size(); at += width)
          lines += digits.substr(at, width) + line_break;
        for (const size_t size : {1, 7, 999}) {
          EchoFilter filter(echoes_of(secret));
          std::string passed;
          for (size_t at = 0; at < lines.size(); at += size)
            passed += filter.pass(lines.substr(at, size));
          passed += filter.release();
          ASSERT_EQ(passed.size(), lines.size());
          // The first three digits may pass, as may those that it shares with its neighbours.
          ASSERT_GE(std::ranges::count(passed, '*'),
                    (is_hex ? secret.size() * 2 : secret.size() * 4 / 3) - 4)
              << passed;
        }
      }
    }
  }
}

TEST(EchoedStreams, DoNotHoldBackAWholeEvent) {
  const std::string event = concat("data: ", to_hex(kKey).substr(0, 8), "\n\n");
  EXPECT_EQ(EchoFilter(echoes_of(kKey)).pass(event), event);
}

TEST(EchoedStreams, LoseEverySecretButForThreeBytesAndNothingElse) {
  Samples samples;
  for (int round = 0; round < 500; ++round) {
    const std::string secret = kKey + samples.text({"a", "b", "0123456789"}, 30) + "!";
    const std::string text = samples.text({secret, secret.substr(0, 9), "sk-", " ", "text"}, 12);
    EchoFilter filter(echoes_of(secret));
    std::string passed;
    for (size_t at = 0, size = 0; at < text.size(); at += size) {
      size = 1 + samples.below(round % 2 == 0 ? 5 : 200);
      passed += filter.pass(text.substr(at, size));
    }
    passed += filter.release();
    ASSERT_EQ(passed.size(), text.size());
    std::string want = text;
    for (size_t at = 0; (at = text.find(secret, at)) != std::string::npos; ++at)
      want.replace(at, secret.size(), passed.substr(at, 3) + std::string(secret.size() - 3, '*'));
    ASSERT_EQ(passed, want) << text;
    ASSERT_EQ(filter.has_found(), text.contains(secret));
  }
}

TEST(EchoedStreams, LoseTheRestOfASecretAfterARelease) {
  EchoFilter filter(echoes_of(kKey));
  EXPECT_EQ(filter.pass("data: sk-9fK"), "data: ");
  EXPECT_EQ(filter.release(), "sk-9fK");
  EXPECT_EQ(filter.pass("2mQ7xT4bW\n"), "*********\n");
  EXPECT_FALSE(filter.holds_back());
}

TEST(WebSocketEchoes, AreOverwrittenAcrossFramesAndInControlFrames) {
  const std::string frames =
      concat(server_frame(0x01, "a sk-9fK"), server_frame(0x89, kKey), server_frame(0x00, ""),
             server_frame(0x80, "2mQ7xT4bW b"), server_frame(0x82, "c sk-9"));
  for (size_t cut = 0; cut <= frames.size(); ++cut) {
    WebSocketFilter filter(echoes_of(kKey));
    std::string passed = must(filter.pass(frames.substr(0, cut)));
    passed += must(filter.pass(frames.substr(cut)));
    ASSERT_EQ(websocket_messages(passed),
              (std::vector<std::string>{concat("9 ", kKeyMasked), concat("1 a ", kKeyMasked, " b"),
                                        "2 c sk-9"}));
  }
}

TEST(WebSocketEchoes, AreOverwrittenInFramesOfEachLengthEncoding) {
  for (const size_t size : {125, 126, 65535, 65536, (256 << 10) + 7, 600'000}) {
    const std::string start(size - std::string_view(kKey).size(), 'x');
    const std::string passed =
        must(WebSocketFilter(echoes_of(kKey)).pass(server_frame(0x82, start + kKey)));
    EXPECT_TRUE(websocket_messages(passed) == std::vector{"2 " + start + kKeyMasked}) << size;
  }
}

TEST(WebSocketEchoes, CannotHideInFramesThatTheFilterCannotRead) {
  for (const auto& [fault, frame] :
       TextPairs{{"compressed", server_frame(0xC1, "a")},
                 {"masked", "\x81\x81mask!"},
                 {"a ping in pieces", server_frame(0x09, "a")},
                 {"a long ping", server_frame(0x89, std::string(126, 'a'))}})
    EXPECT_THAT(outcome(WebSocketFilter(echoes_of(kKey)).pass(frame)), HasSubstr("protocol_error"))
        << fault;
}

}  // namespace
}  // namespace carrel::fuzz
