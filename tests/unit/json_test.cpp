// clang-format off
#include "support.h"
#include <rapidcheck/gtest.h>
// clang-format on

#include <bit>
#include <cmath>

#include "lib/json/arguments.h"
#include "lib/json/portable_schema.h"
#include "lib/json/schema.h"

namespace carrel {
namespace {

TEST(JsonNumbers, KeepTheirSpellingOnlyWhereTheyArePassedOn) {
  const std::string numbers = "[10.10,1E3,-0.0,123456789012345678901234567890,1e999,7]";
  const json::value parsed = must(
      parse_json(concat(R"({"a":[{"b":{"c":)", numbers, R"(},"bb":1.50}],"b":10.10,"":{"a":2.0}})"),
                 "", {"a/b"}));
  EXPECT_EQ(json_text(parsed),
            concat(R"({"a":[{"b":{"c":)", numbers, R"(},"bb":1.5}],"b":10.1,"":{"a":2}})"));
}

TEST(JsonNumbers, AreStillNumbersToEveryCheck) {
  const json::value given = must(parse_json(R"({"n":5.0})", "", {kWholeJson}));
  const auto schema_of = [](std::string_view type) {
    return must(Schema::parse(concat(R"({"properties":{"n":{"type":")", type, R"("}}})")));
  };
  EXPECT_EQ(outcome(schema_of("integer").check(given)), "ok");
  EXPECT_THAT(outcome(schema_of("string").check(given)), HasSubstr("invalid_request"));
  const std::array as_integer{Parameter{"n", Parameter::Type::integer}};
  const std::array as_string{Parameter{"n", Parameter::Type::string}};
  EXPECT_EQ(must(Arguments::check("t", as_integer, given)).number("n", 0), 5U);
  EXPECT_THAT(outcome(Arguments::check("t", as_string, given)), HasSubstr("must be a string"));
  EXPECT_EQ(string_at(given.if_object(), "n"), nullptr);
}

RC_GTEST_PROP(JsonProperties, AFractionIsReadBackExactly, (uint64_t bits)) {
  const auto number = std::bit_cast<double>(bits * 0x9E3779B97F4A7C15U);
  RC_PRE(std::isfinite(number));
  RC_ASSERT(must(parse_json(json_text(json::value(number)), "")).to_number<double>() == number);
}

TEST(JsonText, RefusesWhatFollowsTheDocument) {
  EXPECT_EQ(outcome(parse_json("{} \n", "")), "ok");
  for (const char* text : {"{} {}", "1 x", "", "[1,"})
    EXPECT_THAT(outcome(parse_json(text, "it")), HasSubstr("is not JSON")) << text;
}

TEST(PortableSchemas, AreThoseThatEveryHarnessAndVendorTakes) {
  for (
      const auto& [schema, want] : std::to_array<std::pair<const char*, bool>>({
          {R"({"type":"object"})", true},
          {R"({"properties":{"items":{"anyOf":[{"type":"null"},{"$ref":"#/$defs/a b"}]}},"$defs":{"a b":{}}})",
           true},
          {R"({"properties":{"a":{"type":"array","items":{},"default":{"prefixItems":1}}}})", true},
          {R"({"properties":{"required":{"type":"object","additionalProperties":true}},"required":["required"]})",
           true},
          {R"({"anyOf":[{"required":["a"]},{"required":["b"]}]})", false},
          {R"({"properties":{"$top":{}}})", false},
          {R"({"properties":{"a":true}})", false},
          {R"({"properties":{"a":{"type":"array"}}})", false},
          {R"({"properties":{"a":{"oneOf":[{"items":[{},{}]}]}}})", false},
          {R"({"$defs":{"a":{"properties":{"b[]":{}}}}})", false},
          {R"json({"properties":{"a":{"pattern":"(?P<n>a)"}}})json", false},
      }))
    EXPECT_EQ(is_portable_schema(must(parse_json(schema, ""))), want) << schema;
}

}  // namespace
}  // namespace carrel
