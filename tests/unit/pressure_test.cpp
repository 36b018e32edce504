#include "model/plan/pressure.h"

#include "lib/async/shared_quota.h"
#include "model/plan/default_limits.h"
#include "support.h"

namespace carrel {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20U;

TEST(DefaultLimits, AreHalfOfTheMachineAndAtMost4096Processes) {
  EXPECT_EQ(default_limits({16384 * kMiB, 4194304}), (Limits{8192 * kMiB, 4096}));
  EXPECT_EQ(default_limits({(513 * kMiB) + 5, 400}), (Limits{256 * kMiB, 200}));
  const Limits defaults{100, 10};
  EXPECT_EQ((Limits{.processes = 3}.with_defaults(defaults)), (Limits{100, 3}));
  EXPECT_FALSE(Limits{.lifts_memory = true}.with_defaults(defaults).memory_bytes);
}

TEST(DiskPressure, RefusesOnlyTenantsWithManyAndAtLeastTheAverage) {
  const std::map<std::string, uint64_t> stored{{"few", 2}, {"some", 40}, {"many", 300}};
  EXPECT_TRUE(stores_too_many(stored, "many"));
  for (const char* tenant : {"few", "some", "new"}) EXPECT_FALSE(stores_too_many(stored, tenant));
  EXPECT_FALSE(stores_too_many({{"alone", 15}}, "alone"));
  EXPECT_TRUE(stores_too_many({{"alone", 16}}, "alone"));
}

TEST(MemoryPressure, FallsOnThoseOverTheirLimitsAndThenOnTheLargest) {
  struct Case {
    std::vector<ResourceUse> uses;
    uint64_t available;
    std::vector<Excess> wanted;
  };
  const std::vector<Case> cases{
      {{}, 0, {}},
      {{{500, 500}, {300, 500}}, 100, {}},
      {{{520, 500}, {900, {}}, {501, 500}}, 0, {{0, 20, true}, {2, 1, true}}},
      {{{300, 500}, {400, {}}, {350, 500}}, 70, {{1, 30, false}}},
      // The host's own programs have taken the memory.
      {{{160, 500}, {40, 500}}, 0, {}},
      {std::vector<ResourceUse>(30, {20, 500}), 0, {}},
  };
  for (const Case& each : cases)
    EXPECT_EQ(find_excess(each.uses, each.available, 800, 100), each.wanted);
}

TEST(DiskShares, StopAFloodHalfWayAndSpareASmallWriter) {
  DiskShares shares;
  uint64_t free = 1000 * kMiB;
  std::vector<std::string> stopped = shares.charge(free, {{"flood", 9000 * kMiB}});
  while (stopped.empty())
    stopped = shares.charge(free -= 51 * kMiB, {{"flood", 50 * kMiB}, {"small", kMiB}});
  EXPECT_THAT(stopped, testing::ElementsAre("flood"));
  EXPECT_EQ(free, 490 * kMiB);
  EXPECT_THAT(shares.charge(free -= kMiB / 2, {{"flood", kMiB / 2}}), testing::IsEmpty());
  EXPECT_THAT(shares.charge(free -= kMiB, {{"flood", kMiB}}), testing::ElementsAre("flood"));
  shares.refund(free += 400 * kMiB);
  EXPECT_THAT(shares.charge(free - (50 * kMiB), {{"flood", 50 * kMiB}}), testing::IsEmpty());
}

TEST(DiskShares, ChargeNeitherRewritesNorWhatTheHostWrote) {
  DiskShares shares;
  shares.charge(100 * kMiB, {});
  EXPECT_THAT(shares.charge(99 * kMiB, {{"rewriter", 5000 * kMiB}}), testing::IsEmpty());
  EXPECT_THAT(shares.charge(0, {{"bystander", 2 * kMiB}}), testing::IsEmpty());
}

TEST(SharedQuota, LeavesRoomForOtherMembersAndGroups) {
  Loop loop;
  SharedQuota quota(loop);
  quota.resize({3, 2, 1});
  auto first = quota.try_take({"a", "1"}, 1);
  EXPECT_FALSE(quota.try_take({"a", "1"}, 1));
  const auto second = quota.try_take({"a", "2"}, 1);
  EXPECT_FALSE(quota.try_take({"a", "3"}, 1));
  const auto third = quota.try_take({"b", ""}, 1);
  EXPECT_TRUE(first && second && third);
  EXPECT_FALSE(quota.try_take({"c", "1"}, 1));
  first.reset();
  EXPECT_TRUE(quota.try_take({"c", "1"}, 1));
}

Task<> wait_for_one(SharedQuota* quota, Clock::duration patience, std::string* outcomes,
                    char name) {
  const SharedQuota::Holder holder{"a", ""};
  const auto lease = co_await quota->take(holder, 1, Clock::now() + patience);
  *outcomes += lease ? name : '-';
}

Task<> queue_up(Loop* loop, SharedQuota* quota, std::string* outcomes) {
  const auto held = quota->try_take({"a", ""}, 1);
  loop->spawn(wait_for_one(quota, std::chrono::hours(1), outcomes, 'a'));
  loop->spawn(wait_for_one(quota, std::chrono::hours(1), outcomes, 'b'));
  co_await wait_for_one(quota, std::chrono::milliseconds(1), outcomes, 'c');
}

TEST(SharedQuota, ServesWaitersInOrderUntilTheirDeadlines) {
  Loop loop;
  SharedQuota quota(loop);
  quota.resize({1, 1, 1});
  std::string outcomes;
  loop.run(queue_up(&loop, &quota, &outcomes));
  EXPECT_EQ(outcomes, "-ab");
}

}  // namespace
}  // namespace carrel
