#include "../../fuzz/messages.h"
#include "model/policy/ssh_agent_rules.h"
#include "samples.h"

namespace carrel::fuzz {
namespace {

// Each step is a request, and what the agent would reply to it.
std::string verdicts_on(const TextPairs& steps) {
  const std::array<std::string, 1> keys{"allowed"};
  SshAgentRules rules;
  std::vector<std::string> verdicts;
  for (const auto& [request, reply] : steps) {
    const SshAgentRules::Verdict verdict = rules.judge(request, keys);
    if (verdict == SshAgentRules::Verdict::pass) rules.take_reply(reply);
    verdicts.emplace_back(std::array{"pass", "refuse", "unsigned"}.at(std::to_underlying(verdict)));
  }
  return join(verdicts, " ");
}

TEST(LentAgent, SignsOnlyALoginToTheBoundSessionOfAnAllowedHost) {
  const TextPairs::value_type bind{bind_request("allowed", "one"), "\6"};
  const TextPairs::value_type login{sign_request(login_data("one")), "\x0E"};
  EXPECT_EQ(verdicts_on({bind, {"\x0B", "\x0C"}, login, login}), "pass pass pass pass");
  EXPECT_EQ(verdicts_on({login}), "unsigned");
  EXPECT_EQ(verdicts_on({{sign_request(login_data("")), ""}}), "unsigned");
  EXPECT_EQ(verdicts_on({{bind.first, "\5"}, {"\x0B", "\6"}, login}), "pass pass unsigned");
  EXPECT_EQ(verdicts_on({{bind_request("other", "one"), "\6"}, bind, login}),
            "pass refuse unsigned");
  EXPECT_EQ(verdicts_on({{bind_request("allowed", "one", true), "\6"}, login}), "refuse unsigned");
  EXPECT_EQ(verdicts_on({{bind.first + "x", "\6"}, login}), "refuse unsigned");
  EXPECT_EQ(verdicts_on({bind, {sign_request(login_data("two")), ""}}), "pass unsigned");
  EXPECT_EQ(verdicts_on({bind, {sign_request("SSHSIG" + counted(4, "git")), ""}}), "pass unsigned");
}

TEST(LentAgent, CannotBeChangedOrLocked) {
  for (uint64_t kind = 0; kind < 256; ++kind)
    EXPECT_EQ(verdicts_on({{big_endian(kind, 1) + counted(4, "query"), "\6"}}),
              kind == 13 ? "unsigned" : "refuse");
  EXPECT_EQ(verdicts_on({{"", ""}, {"\x13", "\6"}}), "refuse refuse");
}

}  // namespace
}  // namespace carrel::fuzz
