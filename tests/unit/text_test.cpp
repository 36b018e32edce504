#include "lib/base/quantity.h"
#include "lib/json/line_reader.h"
#include "model/conversation/conversation.h"
#include "model/text/clipped_output.h"
#include "model/text/text_edit.h"
#include "support.h"

namespace carrel {
namespace {

using namespace std::chrono_literals;

TEST(Utf8, ReplacesEachMaximalInvalidSequenceOnce) {
  const std::vector<std::pair<std::string, std::string>> rows{
      {"plain €😀", "plain €😀"},   {"\xFF", "�"},           {"\xE2\x82", "�"},
      {"\xE2\x82 x", "� x"},        {"\xC0\xAF", "��"},      {"\xED\xA0\x80", "���"},
      {"\xF4\x90\x80\x80", "����"}, {"\xF0\x9F\x98!", "�!"},
  };
  for (const auto& [bytes, text] : rows) EXPECT_EQ(to_utf8(bytes), text) << printable(bytes);
}

TEST(Printable, LeavesNothingThatATerminalWouldObey) {
  EXPECT_EQ(printable("a\x1B[2J\n\xC2\x9B\xFF é"), R"(a\x1b[2J\x0a\xc2\x9b\xff é)");
}

TEST(StableHash, NeverChanges) { EXPECT_EQ(stable_hash("a"), "8cec01864cdc63af"); }

TEST(Sizes, AreReadAsPeopleTypeThem) {
  const std::vector<std::pair<std::string, uint64_t>> rows{
      {"2GiB", 2ULL << 30U}, {"2G", 2ULL << 30U},
      {"2 gb", 2ULL << 30U}, {" 512Mi ", 512ULL << 20U},
      {"1.5g", 3ULL << 29U}, {".5G", 1ULL << 29U},
      {"4096", 4096},        {"64\u00A0MB", 64ULL << 20U}};
  for (const auto& [text, bytes] : rows) EXPECT_EQ(must(parse_size(text)), bytes) << text;
  for (const char* text :
       {"", "G", "-1G", "2 GG", "1,5G", "1e9", "2G 1M", "1.", "99999999999T", "two"}) {
    EXPECT_THAT(outcome(parse_size(text)), HasSubstr("is not a size")) << text;
  }
}

TEST(Durations, AreReadAsPeopleTypeThem) {
  const std::vector<std::pair<std::string, std::chrono::milliseconds>> rows{
      {"500ms", 500ms}, {"1h30m", 90min}, {"1h 30 min", 90min}, {"1.5 Hours", 90min},
      {"7d", 168h},     {"30", 30s},      {"0.25", 250ms}};
  for (const auto& [text, length] : rows) EXPECT_EQ(must(parse_duration(text)), length) << text;
  for (const char* text : {"", "0", "0s", "-1s", "1h30", "soon", "1w", "1:30", "3651d", "0.1ms"}) {
    EXPECT_FALSE(parse_duration(text)) << text;
  }
}

TEST(ConversationIds, FollowTheRule) {
  for (const std::string& id :
       {std::string("a"), std::string("../x y:/€"), std::string(200, 'x')}) {
    EXPECT_EQ(must(ConversationId::parse(id)).str(), id);
  }
  const std::vector<std::pair<std::string, std::string>> rows{{"", "is empty"},
                                                              {std::string(201, 'x'), "201 bytes"},
                                                              {"\xFF", "not UTF-8"},
                                                              {"a\nb", "control"},
                                                              {"a\xC2\x85", "control"}};
  for (const auto& [id, cause] : rows)
    EXPECT_THAT(outcome(ConversationId::parse(id)), HasSubstr(cause));
}

TEST(ClippedOutput, KeepsHeadAndTailAndCutsNoCharacter) {
  ClippedOutput output(1000);
  output.append("start");
  for (int i = 0; i < 5000; ++i) output.append("€");
  output.append("end");
  const std::string text = output.text();
  EXPECT_TRUE(output.truncated());
  EXPECT_LE(text.size(), 1000U);
  EXPECT_THAT(text, testing::MatchesRegex(
                        "start(€)+\n\\[\\.\\.\\. [0-9]+ bytes left out \\.\\.\\.\\]\n(€)+end"));
}

TEST(ClippedOutput, IsWholeAtExactlyTheLimit) {
  ClippedOutput output(100);
  output.append(std::string(100, 'x'));
  EXPECT_FALSE(output.truncated());
  EXPECT_EQ(output.text(), std::string(100, 'x'));
}

TEST(ReplaceText, ChangesOnlyWhatItMust) {
  struct Row {
    std::string content, old_text, new_text;
    bool all;
    std::string want;
  };
  const std::vector<Row> rows{
      {"a b c", "b", "$&\\1", false, "a $&\\1 c"},
      {"x x x", "x", "xx", true, "xx xx xx"},
      {"one\r\ntwo\r\n", "one\ntwo", "1\n2", false, "1\r\n2\r\n"},
      {"one\r\ntwo\r\n", "\r\n", "\n", true, "one\ntwo\n"},
      {"\xFF keep \xFE", "keep", "", false, "\xFF  \xFE"},
  };
  for (const Row& row : rows) {
    EXPECT_EQ(must(replace_text(row.content, row.old_text, row.new_text, row.all, 100)).content,
              row.want);
  }
  EXPECT_THAT(outcome(replace_text("x x x", "x", "y", false, 100)), HasSubstr("matches 3 times"));
  EXPECT_THAT(outcome(replace_text("aaa", "aa", "b", false, 100)), HasSubstr("matches 2 times"));
  EXPECT_THAT(outcome(replace_text("abc", "z", "y", true, 100)), HasSubstr("not found"));
  EXPECT_THAT(outcome(replace_text("abc", "", "y", true, 100)), HasSubstr("is empty"));
  EXPECT_THAT(outcome(replace_text("xxx", "x", "12345", true, 10)), HasSubstr("too_large"));
}

TEST(LineWindow, SaysWhereToGoOn) {
  struct Row {
    uint64_t first, count;
    size_t bytes;
    std::string text;
    bool more;
    uint64_t next;
  };
  const std::vector<Row> rows{{1, 9, 99, "one\ntwo\nthree", false, 3},
                              {2, 1, 99, "two\n", true, 3},
                              {1, 9, 9, "one\ntwo\n", true, 3},
                              {3, 9, 2, "th", true, 4},
                              {7, 9, 99, "", false, 3}};
  for (const Row& row : rows) {
    LineWindow window(row.first, row.count, row.bytes);
    for (const char letter : std::string("one\ntwo\nthree")) window.feed({&letter, 1});
    EXPECT_EQ(std::tuple(window.text(), window.has_more(), window.next_line()),
              std::tuple(row.text, row.more, row.next));
  }
}

TEST(LineReader, FindsTheIdOfAMessageThatItCannotKeep) {
  LineReader reader(30);
  EXPECT_TRUE(reader.feed(R"({"params":{"id":1,"text":"a \"id\":2, }"},)").empty());
  const auto lines = reader.feed(" \"id\" : \"x,y\"}\r\n\r\n{}\n");
  ASSERT_EQ(lines.size(), 2U);
  EXPECT_TRUE(lines[0].too_large);
  EXPECT_EQ(lines[0].id, R"("x,y")");
  EXPECT_EQ(lines[1].text, "{}");
}

}  // namespace
}  // namespace carrel
