#include "model/plan/host_etc.h"
#include "model/policy/id_changes.h"
#include "support.h"

namespace carrel {
namespace {

TEST(HostEtc, OnlyTheDistributionsOwnAptSourcesAreKept) {
  EXPECT_EQ(public_apt_sources(
                "deb http://a.test/debian s main # http://b.test/token\n"
                "deb https://u:p@a.test/debian s main\ndeb https://a.test/TOKEN/debian s main\n",
                false),
            "deb http://a.test/debian s main \n");
  EXPECT_EQ(public_apt_sources("Types: deb\nURIs: http://a.test/ubuntu/\n\nURIs: "
                               "http://a.test/debian\n https://b.test/x\n",
                               true),
            "Types: deb\nURIs: http://a.test/ubuntu/\n\n");
}

TEST(IdChanges, FollowTheKernelsRules) {
  using enum IdChange::Call;
  constexpr uint32_t kSame = IdChange::kUnchanged;
  struct Row {
    IdSet now;
    IdChange change;
    std::expected<IdSet, int> wanted;
  };
  for (const Row& row :
       std::vector<Row>{{{}, {set, {5}}, IdSet{5, 5, 5}},
                        {{5, 5, 5}, {set, {0}}, std::unexpected(EPERM)},
                        {{0, 5, 0}, {set, {0}}, IdSet{0, 0, 0}},
                        {{}, {set, {kSame}}, std::unexpected(EINVAL)},
                        {{}, {set_two, {kSame, 5}}, IdSet{0, 5, 5}},
                        {{0, 5, 5}, {set_two, {5, 0}}, IdSet{5, 0, 0}},
                        {{}, {set_three, {kSame, 5, kSame}}, IdSet{0, 5, 0}},
                        {{0, 5, 0}, {set_three, {kSame, 6, kSame}}, std::unexpected(EPERM)}})
    EXPECT_TRUE(changed_ids(row.now, row.change, row.now.effective == 0) == row.wanted)
        << row.change.arguments[0];
}

}  // namespace
}  // namespace carrel
