#include "../fuzz/target.h"
#include "support.h"

namespace carrel {
namespace {

TEST(FuzzTargets, HoldForEverySeedAndEveryStartOfIt) {
  for (const fuzz::Target& target : fuzz::all_targets()) {
    for (const std::string& seed : target.seeds()) {
      for (size_t size = 0; size <= seed.size(); ++size) {
        const std::string start = seed.substr(0, size);
        ASSERT_NO_THROW(target.check(start)) << target.name << ": " << printable(start);
      }
    }
  }
}

}  // namespace
}  // namespace carrel
