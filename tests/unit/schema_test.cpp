#include "lib/json/schema.h"

#include "support.h"

namespace carrel {
namespace {

// With a file's schema, or else with a server's.
std::string checked(std::string_view schema, std::string_view arguments,
                    Schema::Gaps gaps = Schema::Gaps::refuse) {
  const Result<Schema> compiled = Schema::compile(must(parse_json(schema, "the schema")), gaps);
  return compiled ? outcome(compiled->check(must(parse_json(arguments, "the arguments"))))
                  : "bad schema: " + outcome(compiled);
}

std::string with_member(std::string_view rules) {
  return concat(R"({"properties":{"a":)", rules, "}}");
}

TEST(Schemas, NameTheFieldThatIsWrong) {
  struct Row {
    const char* rules;
    const char* good;
    const char* bad;
    const char* want;
  };
  for (const Row& row : std::vector<Row>{
           {R"({"type":"integer"})", "1.0", "1.5", "'a' must be of type integer"},
           {R"({"type":["string","null"]})", "null", "1", "'a' must be of type string or null"},
           {R"({"enum":[1,"b"]})", "1.0", "2", R"('a' must be one of [1,"b"])"},
           {R"({"const":{"x":1,"y":2}})", R"({"y":2,"x":1})", "{}", "'a' must be {"},
           {R"({"minimum":1})", "1", "0", "'a' must be at least 1"},
           {R"({"exclusiveMaximum":1.5})", "1", "1.5", "'a' must be below 1.5"},
           {R"({"exclusiveMinimum":1e-7})", "1", "0", "'a' must be above 1e-07"},
           {R"({"multipleOf":0.1})", "0.3", "0.35", "'a' must be a multiple of 0.1"},
           {R"({"maxLength":2})", R"("éé")", R"("abc")", "'a' must have at most 2 characters"},
           {R"({"pattern":"\\u00e9$"})", R"("café")", R"("cafe")", "'a' must match the pattern"},
           {R"({"uniqueItems":true})", "[1,2]", "[1,1.0]", "'a' must not hold an item twice"},
           {R"({"contains":{"const":1}})", "[2,1]", "[2]", "'a' must hold an item"},
           {R"({"items":{"required":["id"]}})", "[]", R"([{"id":1},{}])", "'a[1].id' is missing"},
           {R"({"prefixItems":[true],"items":false})", "[1]", "[1,2]", "'a[1]' is not allowed"},
           {R"({"items":[true],"additionalItems":false})", "[1]", "[1,2]", "'a[1]' is not allowed"},
           {R"({"patternProperties":{"^x":true},"additionalProperties":false})", R"({"xy":1})",
            R"({"y":1})", "'a.y' is not one that the tool takes"},
           {R"({"dependentRequired":{"x":["y"]}})", "{}", R"({"x":1})", "'a.y' is missing"},
           {R"({"anyOf":[{"const":1},{"const":2}]})", "2", "3", "'a' fits none of its forms"},
           {R"({"oneOf":[{"minimum":1},{"minimum":2}]})", "1", "2", "'a' must fit exactly one"},
           {R"({"not":{"const":1}})", "2", "1", "'a' has a form that is not allowed"},
           {R"({"if":{"minimum":5},"then":{"const":7}})", "1", "6", "'a' must be 7"},
           {R"({"$defs":{"<":{"const":1}},"$ref":"#/properties/a/$defs/%3C"})", "1", "2",
            "'a' must be 1"},
           {R"({"$ref":"#"})", R"({"a":{}})", R"({"a":{"a":1}})",
            "'a.a.a' must be of type object"}}) {
    EXPECT_EQ(checked(with_member(row.rules), concat(R"({"a":)", row.good, "}")), "ok")
        << row.rules;
    EXPECT_THAT(checked(with_member(row.rules), concat(R"({"a":)", row.bad, "}")),
                HasSubstr(concat("the argument ", row.want)));
  }
}

TEST(Schemas, ThatAreUnsoundAreRefusedWhoeverWroteThem) {
  for (const auto& [schema, want] : std::vector<std::pair<std::string, const char*>>{
           {"[]", "does not describe an object"},
           {R"({"type":"string"})", "does not describe an object"},
           {R"({"required":"a"})", "'required' must be a list of names"},
           {with_member(R"("string")"), "'properties.a' must be a schema"},
           {with_member(R"({"type":"int"})"), "'properties.a.type' must be object,"},
           {with_member(R"({"minimum":"1"})"), "'properties.a.minimum' must be a number"},
           {with_member(R"({"multipleOf":0})"), "must be above zero"},
           {R"({"$ref":"#/$defs/none"})", "points at nothing"},
           {R"({"$ref":"#/other","other":{"minimum":"1"}})", "must be a number"}}) {
    for (const auto gaps : {Schema::Gaps::refuse, Schema::Gaps::leave_to_tool})
      EXPECT_THAT(checked(schema, "{}", gaps), HasSubstr(want)) << schema;
  }
}

TEST(Schemas, WhatCannotBeCheckedIsRefusedInAFileAndLeftToAServer) {
  for (const char* rules :
       {R"({"pattern":"["})", R"x({"pattern":"(?=b)"})x", R"x({"pattern":"(b)\\1"})x",
        R"({"pattern":"((b{999}){999}){999}"})", R"({"not":{"pattern":"["}})",
        R"({"$ref":"other.json"})", R"({"unevaluatedProperties":false})"}) {
    EXPECT_THAT(checked(with_member(rules), "{}"), HasSubstr("bad schema")) << rules;
    EXPECT_EQ(checked(with_member(rules), R"({"a":"a"})", Schema::Gaps::leave_to_tool), "ok")
        << rules;
  }
}

TEST(Schemas, CheckingAlwaysEnds) {
  // Each level names the next twice, which makes 2^60 ways down.
  std::string doubling = R"({"$ref":"#/$defs/0","$defs":{)";
  for (int level = 0; level < 60; ++level) {
    const std::string next = concat(R"({"$ref":"#/$defs/)", level + 1, R"("})");
    doubling += concat("\"", level, R"(":{"allOf":[)", next, ",", next, "]},");
  }
  for (const std::string& schema :
       std::vector<std::string>{R"({"$ref":"#"})", R"({"anyOf":[{"$ref":"#"},{"$ref":"#"}]})",
                                doubling + R"("60":true}})"})
    EXPECT_THAT(checked(schema, "{}"), HasSubstr("more steps than the limit")) << quote(schema);
  EXPECT_EQ(checked(R"({"$ref":"#"})", "{}", Schema::Gaps::leave_to_tool), "ok");
  EXPECT_THAT(checked(with_member(R"({"pattern":"^(a+)+$"})"),
                      concat(R"({"a":")", std::string(100'000, 'a'), R"(!"})")),
              HasSubstr("must match the pattern"));
}

}  // namespace
}  // namespace carrel
