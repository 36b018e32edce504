#include <gtest/gtest.h>

#include <random>

#include "model/policy/credentials.h"
#include "model/text/terminal_modes.h"
#include "model/text/terminal_parser.h"
#include "services/turns/terminal/model_notes.h"

namespace carrel {
namespace {

// Puts each sequence in brackets.
std::string parsed(const std::vector<std::string>& chunks) {
  TerminalParser parser;
  std::string all;
  for (const std::string& chunk : chunks) {
    parser.feed(chunk, [&](TerminalParser::Piece piece, std::string_view text) {
      const bool is_text = piece == TerminalParser::Piece::text;
      all.append(is_text ? "" : "<").append(text).append(is_text ? "" : ">");
    });
  }
  return all;
}

TEST(TerminalParser, GivesWholeSequencesAndHoldsUnfinishedOnes) {
  EXPECT_EQ(parsed({"a\033[1", ";2mb\033"}), "a<\033[1;2m>b");
  EXPECT_EQ(parsed({"\033]0;title\a\033(Bé"}), "<\033]0;title\a><\033(B>é");
  EXPECT_EQ(parsed({"\033P1$r\033", "\\x"}), "<\033P1$r\033\\>x");
  EXPECT_EQ(parsed({"a\xc2", "\x9bz"}), "az");
}

TEST(TerminalParser, GivesTheSameHoweverTheBytesArrive) {
  const std::vector<std::string> parts{"\033", "[", "]", "P",    "\\",   "\a",   "1",
                                       ";",    "m", "é", "\xc2", "\x9b", "\030", "\n"};
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  for (int round = 0; round < 2000; ++round) {
    std::string whole;
    for (int i = 0; i < 12; ++i) whole += parts[random() % parts.size()];
    const size_t cut = random() % whole.size();
    ASSERT_EQ(parsed({whole.substr(0, cut), whole.substr(cut)}), parsed({whole}))
        << testing::PrintToString(whole) << " at " << cut;
  }
}

TEST(TerminalModes, MakesAgainAndUndoesWhatIsStillSet) {
  TerminalModes modes;
  for (const char* sequence : {"\033[?1000;2004h", "\033[?25l", "\033[?1000l"})
    modes.take(sequence);
  EXPECT_TRUE(modes.entering().contains("\033[?2004h"));
  EXPECT_TRUE(modes.entering().contains("\033[?25l"));
  EXPECT_FALSE(modes.entering().contains("1000"));
  EXPECT_TRUE(modes.leaving().contains("\033[?2004l"));
  EXPECT_TRUE(modes.leaving().contains("\033[?25h"));
}

TEST(TerminalModes, KnowsTheQueriesForPrivateText) {
  EXPECT_TRUE(asks_for_private_text("\033]52;c;?\a"));
  EXPECT_TRUE(asks_for_private_text("\033[21t"));
  EXPECT_FALSE(asks_for_private_text("\033]52;c;aGk=\a"));
  EXPECT_FALSE(asks_for_private_text("\033[6n"));
}

TEST(SecretFiles, AreKnownByTheirNames) {
  for (const char* name : {".env", ".env.local", ".ENV.Production", "prod.env", ".envrc"})
    EXPECT_TRUE(is_env_file_name(name)) << name;
  for (const char* name : {".env.example", "sample.env", ".environment", "env", "env.js"})
    EXPECT_FALSE(is_env_file_name(name)) << name;
}

TEST(SecretFiles, SettingsAreKnownByTheirKeysAndUrls) {
  for (const char* text :
       {"//app.test/:_authToken=x", "[registry]\r\ntoken = \"x\"", "npmAuthToken: x",
        "url = https://me:x@app.test/a", "url = https://0123456789abcdef01234567@app.test/a",
        "[url \"https://me:x@app.test/\"]", "\textraheader = AUTHORIZATION: basic x"})
    EXPECT_TRUE(has_credential(text)) << text;
  for (const char* text :
       {"url = https://me@app.test/tokenizer.git", "url = ssh://git@app.test:22/a",
        "[branch \"fix-token\"]\nmerge = refs/heads/fix-token",
        "registry=https://app.test:8/@scope/a", "url = git@app.test:a/b"})
    EXPECT_FALSE(has_credential(text)) << text;
}

TEST(SecretFiles, GitsSettingsLoseOnlyTheirCredentials) {
  EXPECT_EQ(
      without_credentials("[remote \"a\"]\r\n\turl = https://x-access-token:y@app.test/a\r\n"
                          "[http]\n\textraheader = basic \\\n  x\n"
                          "[credential]\n\thelper = \"!echo password=x\"\n[core]\n\tbare = false"),
      "[remote \"a\"]\r\n\turl = https://app.test/a\r\n[http]\n[credential]\n[core]\n\tbare = "
      "false");
}

TEST(SecretFiles, AToolsSettingsComeOnlyIfTheyArePlain) {
  EXPECT_TRUE(has_only_plain_settings(
      "[source.a]\nregistry = \"sparse+https://app.test/api/crates-remote/\""));
  for (const char* text : {"[source.a]\nregistry = \"https://app.test/Zk3vQ9xLp2Tb7NwA/index.git\"",
                           "[source.a]\nregistry = \"https://app.test/?key=a\"", "[env]\nA = \"b\"",
                           "[registries]\na = { index = \"b\", token = \"c\" }"})
    EXPECT_FALSE(has_only_plain_settings(text)) << text;
}

// The first letter of each message, with B for the briefing and N for a note.
std::string sent(turns::ModelNotes& notes, std::string_view said, bool is_accepted = true) {
  json::array messages;
  for (const char letter : said) {
    messages.push_back(json::object{{"role", letter == 'a' ? "assistant" : "user"},
                                    {"content", std::string(1, letter)}});
  }
  const json::value given = json::object{{"messages", messages}};
  json::value body = given;
  notes.insert_into(body);
  if (is_accepted) notes.settle(given);
  std::string letters;
  for (const json::value& each : body.at("messages").as_array()) {
    const std::string text = text_at(each.if_object(), "content");
    letters += text.contains("briefing") ? 'B' : text.contains("denied") ? 'N' : text.front();
  }
  return letters;
}

TEST(ModelNotes, StayWhereTheyWereFirstPut) {
  turns::ModelNotes notes(ModelApi::anthropic, "briefing");
  EXPECT_EQ(sent(notes, "u"), "Bu");
  notes.add("denied");
  EXPECT_EQ(sent(notes, "uav"), "BuavN");
  EXPECT_EQ(sent(notes, "uavaw"), "BuavNaw");
  EXPECT_EQ(sent(notes, "xayaz"), "Bxayaz");
}

TEST(ModelNotes, WaitUntilARequestIsAccepted) {
  turns::ModelNotes notes(ModelApi::anthropic, "briefing");
  notes.add("denied");
  EXPECT_EQ(sent(notes, "u", false), "BuN");
  EXPECT_EQ(sent(notes, "u", false), "BuN");
  EXPECT_EQ(sent(notes, "v"), "BvN");
  EXPECT_EQ(sent(notes, "w"), "Bw");
}

}  // namespace
}  // namespace carrel
