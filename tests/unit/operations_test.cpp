#include "frontends/operations/handler.h"
#include "support.h"

namespace carrel::operations {
namespace {

TEST(Operations, EveryRowHasOneHandler) {
  std::vector<std::string_view> rows;
  std::vector<std::string_view> handled;
  for (const Operation* each : all_operations()) rows.push_back(each->id);
  for (const auto& [id, handler] : all_handlers()) handled.push_back(id);
  EXPECT_THAT(rows, testing::UnorderedElementsAreArray(handled));
}

TEST(Operations, ACommandGivesOnlyTextsThatItsRouteTakes) {
  for (const Operation* each : all_operations()) {
    std::vector<std::string_view> names = split(each->command.operands, ' ');
    EXPECT_EQ(names.size(), split(each->command.usage, ' ').size()) << each->id;
    std::ranges::copy(split(each->command.options, ' '), std::back_inserter(names));
    // These only choose how the command prints the answer.
    std::erase(names, "stat");
    std::erase(names, "suggest");
    for (const std::string_view name : names) {
      const bool is_in_path =
          name.starts_with('{') && each->path.contains(name.substr(0, name.size() - 1));
      EXPECT_TRUE(is_in_path || std::ranges::count(each->fields, name, &Parameter::name) +
                                        std::ranges::count(each->query, name, &Parameter::name) ==
                                    1)
          << each->id << " " << name;
    }
    EXPECT_TRUE(each->order.empty() || each->query.empty())
        << each->id << " pages, so it has no query of its own";
  }
}

}  // namespace
}  // namespace carrel::operations
