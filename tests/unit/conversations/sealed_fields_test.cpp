#include "services/conversations/sealed_fields.h"

#include "../support.h"
#include "lib/crypto/crypto.h"

namespace carrel {
namespace {

TEST(SealedFields, TheFirstFormatOpensAndIsRewritten) {
  using namespace std::string_literals;
  const std::string first =
      "\1\0\0\0\1\0\0\0N\2\0\0\0on\1\0\0\0\6\0\0\0x.test\xfb\x20\1\0\0\0H\3\0\0\0k\"y"s;
  Booking booking{.sealed = to_base64(seal(keyed_hash("key", "seal"), first, ""))};
  for (const bool is_old : {true, false}) {
    EXPECT_EQ(is_old_format(booking.sealed), is_old);
    booking = {.sealed = booking.sealed};
    unseal_fields(booking, "key");
    EXPECT_EQ(booking.variables.at(0).name + booking.variables.at(0).value, "Non");
    EXPECT_EQ(booking.narrowing.inject,
              (std::vector<Injection>{{{"x.test", 8443}, "H", "k\"y", true}}));
    seal_fields(booking, "key");
  }
  unseal_fields(booking, "another key");
  EXPECT_TRUE(booking.is_unreadable);
}

}  // namespace
}  // namespace carrel
