#include "model/text/docker_ignore.h"
#include "services/builds/build_plan.h"
#include "services/builds/words.h"
#include "support.h"

namespace carrel::builds {
namespace {

TEST(DockerfileWords, ExpandAsInDocker) {
  const Variables variables{{"A", "one two"}, {"EMPTY", ""}, {"V", "3.12.1"}};
  for (const auto& [word, wanted] : std::vector<std::pair<std::string, std::string>>{
           {"$A-${A}$NONE", "one two-one two"},
           {R"('$A' "$A" \$A "\a" a\ b $)", R"($A one two $A \a a b $)"},
           {"${EMPTY:-x}${EMPTY-y}${NONE-z}", "xz"},
           {"${EMPTY:+x}${EMPTY+y}${NONE+z}", "y"},
           {"${NONE:-${A:+\"}\"}}", "}"},
           {"${V%.*} ${V%%.*} ${V#*.} ${V##*.}", "3.12 3 12.1 1"},
           {"${V/./-} ${V//./}", "3-12.1 3121"}})
    EXPECT_EQ(must(expand(word, variables, '\\')), wanted) << word;
  for (const char* word : {"${A", "'a", "${}", "${A^}", "${NONE:?say}"})
    EXPECT_FALSE(expand(word, variables, '\\')) << word;
}

TEST(BuildPlan, NeedsOnlyWhatTheLastStageReads) {
  const BuildRequest request{.file = "Dockerfile",
                             .text = R"(ARG TAG=1
FROM one:$TAG AS tool
COPY a/b c/*.txt $X/y /to/
FROM unused
COPY never /
FROM scratch
COPY --from=tool / /
ADD https://a.test/f /
RUN --mount=from=two,target=/t --mount=source=./lock,target=/l true
)",
                             .arguments = {{"TAG", "2"}}};
  const BuildNeeds needs = must(must(BuildPlan::make(request)).needs());
  EXPECT_THAT(needs.missing_images, testing::ElementsAre("one:2", "two"));
  EXPECT_THAT(needs.paths, testing::UnorderedElementsAre("lock", "a/b", "c", "."));
}

TEST(DockerIgnore, TheLastRuleThatMatchesDecides) {
  const DockerIgnore ignore(
      "\xEF\xBB\xBF.env\r\n# "
      "note\n/build/\n*.md\n!README.md\n**/cache\n**.log\ndocs/**\n!docs/a/keep\n");
  for (const char* path :
       {".env", "build", "build/x/y", "a.md", "cache", "a/b/cache/c", "a/b.log", "docs/a/b"})
    EXPECT_TRUE(ignore.excludes(path)) << path;
  for (const char* path :
       {"a/.env", "builder", "README.md", "a/b.md", "# note", "docs", "docs/a/keep"})
    EXPECT_FALSE(ignore.excludes(path)) << path;
  EXPECT_TRUE(ignore.may_include_within("docs/a"));
  EXPECT_FALSE(ignore.may_include_within("build"));
}

}  // namespace
}  // namespace carrel::builds
