// clang-format off
#include "support.h"
#include <rapidcheck/gtest.h>
// clang-format on

#include <random>

#include "lib/base/details.h"
#include "lib/crypto/crypto.h"

namespace carrel {
namespace {

constexpr auto kCredential = "sk-9fK2mQ7xT4bW1zL8";

TEST(Masks, WordsAndDummiesCanBeGuessed) {
  for (const char* value :
       {"ollama", "lmstudio", "lm-studio", "postgres", "end_turn", "sk-no-key-required",
        "token-abc123", "your-openai-api-key-here", "sk-111111111111111111111111111111",
        "response.output_text.delta", "MALFORMED_FUNCTION_CALL", "streamGenerateContent",
        "internationalization", "00000000-0000-0000-0000-000000000000"})
    EXPECT_FALSE(is_unguessable(value)) << value;
}

TEST(Masks, GeneratedKeysCannot) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  for (int round = 0; round < 5000; ++round) {
    std::string bytes(15 + (round % 20), '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    ASSERT_TRUE(is_unguessable(to_hex(bytes))) << to_hex(bytes);
    ASSERT_TRUE(is_unguessable(to_base64(bytes + bytes))) << to_base64(bytes + bytes);
  }
}

TEST(Masks, EndWithTheirLastHolder) {
  std::optional<Mask> stored("postgres");
  std::optional<Mask> servers("postgres");
  stored.reset();
  EXPECT_EQ(masked("psql -U postgres"), "psql -U [secret]");
  servers.reset();
  EXPECT_EQ(masked("psql -U postgres"), "psql -U postgres");
}

TEST(Masks, DataLosesOnlyCredentialsAndWhatItsSourceWasGiven) {
  const std::array masks{Mask("postgres"), Mask("denied"), Mask(kCredential)};
  const std::string text = concat("postgres denied ", kCredential);
  EXPECT_EQ(masked(text), "[secret] [secret] [secret]");
  EXPECT_EQ(masked_data(text), "postgres denied [secret]");
  EXPECT_EQ(masked_data(text, std::span(masks).first(1)), "[secret] denied [secret]");
  EXPECT_EQ(Details().add("status", "denied").add("command", "denied").json(),
            R"({"status":"denied","command":"[secret]"})");
}

RC_GTEST_PROP(MaskProperties, DataChangesOnlyWhereItHoldsACredential,
              (const std::string& before, const std::string& secret, const std::string& after)) {
  const Mask mask(secret);
  const std::string text = before + secret + after;
  RC_ASSERT((masked_data(text) != text) == is_unguessable(secret));
}

}  // namespace
}  // namespace carrel
