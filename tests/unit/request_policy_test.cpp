#include "services/turns/model/request_policy.h"

#include "support.h"

namespace carrel::turns {
namespace {

net::Head model_post(std::string target, std::string key) {
  return {
      .method = "POST", .target = std::move(target), .headers = {{"x-api-key", std::move(key)}}};
}

TEST(ModelRequests, NeedThePlaceholderAndAKnownRoute) {
  const auto checked = [](const char* target, const char* key) {
    return check_model_route(model_post(target, key), ModelApi::anthropic, "placeholder");
  };
  EXPECT_EQ(must(checked("/v1/messages?beta=true", "placeholder")), RequestKind::generate);
  EXPECT_THAT(outcome(checked("/v1/messages", "other")), HasSubstr("lacks the placeholder"));
  EXPECT_THAT(outcome(checked("/v1/files", "placeholder")), HasSubstr("does not pass on"));
}

TEST(ModelRequests, MayHaveTheVendorSearchOnlyIfThatIsAllowed) {
  const net::Head head = model_post("/search", "placeholder");
  const CheckedBody denied = check_model_body(head, RequestKind::search_web, "{}", {});
  EXPECT_THAT(outcome(denied.parsed), HasSubstr("own tools (web_search)"));
  ASSERT_EQ(denied.denials.size(), 1U);
  EXPECT_TRUE(denied.denials.front().blocks());
  const CheckedBody allowed =
      check_model_body(head, RequestKind::search_web, "{}", {.server_tools = true});
  EXPECT_TRUE(allowed.parsed.has_value());
  EXPECT_TRUE(allowed.denials.empty());
}

}  // namespace
}  // namespace carrel::turns
